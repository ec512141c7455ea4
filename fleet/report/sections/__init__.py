"""The parts of the page. Each is a function of the study and a template of the same name."""

from collections.abc import Callable

from fleet.report.sections import dials, summaries, transcripts
from fleet.report.sections.study import Section, Study

SECTIONS: list[Callable[[Study], Section | None]] = [
    summaries.results,
    dials.dials,
    summaries.comparisons,
    summaries.venues,
    summaries.slices,
    summaries.cost,
    summaries.verdicts,
    transcripts.transcripts,
]
