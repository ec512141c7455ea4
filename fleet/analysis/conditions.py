"""Evaluate measures, --where and --by on each scored conversation of a cell."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from fleet.analysis.sandbox import BadSql, identifier, named_query, select_list
from fleet.analysis.views import OpenCell
from fleet.errors import Refused, suggest
from workers.bench import Rate

Measures = Mapping[str, Rate | str]

QUOTES = "Text goes in single quotes."
NOT_A_CONDITION = "It must be true or false, but it is"


@dataclass(frozen=True)
class Question:
    """A user's options for a table or a comparison: --where, --by, --measure and --only."""

    where: str | None = None
    by: tuple[str, ...] = ()
    added: Mapping[str, Rate] = field(default_factory=dict)
    only: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, where: str | None, by: Sequence[str], measures: Measures | None, only: Sequence[str]
    ) -> Question:
        given = (measures or {}).items()
        added = {name: Rate(rate) if isinstance(rate, str) else rate for name, rate in given}
        return cls(where, _names(by), added, _names(only))

    def replaces(self, cell: OpenCell) -> dict[str, Rate]:
        """The added measures that take the name of one of the bench's own."""
        own = cell.manifest.bench.measures
        return {name: rate for name, rate in self.added.items() if own.get(name, rate) != rate}

    def measures(self, cell: OpenCell) -> dict[str, Rate]:
        """The bench's measures and the added ones, narrowed to `only`."""
        columns = {*cell.manifest.cases.dials, *cell.rows.scan.fact_types}
        for name, rate in self.added.items():
            constant = rate.when.strip().lower() in ("true", "false", "null")
            if constant and name.lower() in map(str.lower, columns):
                raise Refused(
                    f"The measure {name!r} would be {rate.when} of every conversation. Put a name "
                    f'before the condition, as in "mine={name} = {rate.when}".'
                )
        every = {**cell.manifest.bench.measures, **self.added}
        for name in self.only:
            if name not in every:
                raise Refused(f"{cell.name} has no measure {name!r}. {suggest(name, every)}")
        return {name: every[name] for name in self.only or every}


@dataclass(frozen=True)
class Conditions:
    """The value of each condition, as a relation with a row for each scored conversation.

    Its columns are case_id, trial, unit, venue and outcome; `kept`, from `where`; `level_N` for
    each of `by`; `of_N` and `when_N` for each measure; and `passes`.
    """

    relation: str
    measures: dict[str, Rate]
    problems: dict[str, str]
    """Why each of these columns could not be computed. They are all false."""


def evaluate(cell: OpenCell, question: Question) -> Conditions:
    """Evaluate the question. A user's bad SQL is refused; a bench's goes into `problems`.

    The cell must be opened with `BRIEF`, which spares most questions a second read.
    """
    measures = question.measures(cell)
    asked = _expressions(cell, question, measures)
    with suppress(BadSql):
        return Conditions(_select(cell, cell.typed_brief, question, asked), measures, {})
    with suppress(BadSql):
        return Conditions(_select(cell, cell.typed, question, asked), measures, {})
    problems = _diagnose(cell, question, measures)
    sound = {name: ("false" if name in problems else sql) for name, sql in asked.items()}
    return Conditions(_select(cell, cell.typed, question, sound), measures, problems)


def as_booleans(cell: OpenCell, source: str, conditions: Iterable[str]) -> dict[str, str]:
    """The SQL for each condition over `source`. It must give true, false or NULL.

    A number would pass for true, and someone who wanted its mean would be given 100%.
    """
    checked = {text: cell.sandbox.expression(text) for text in dict.fromkeys(conditions)}
    kinds = _types(cell, source, list(checked.values()))
    return {text: _boolean(checked[text], kind) for text, kind in zip(checked, kinds, strict=True)}


def explain(cell: OpenCell, what: str, error: BadSql) -> Refused:
    """The refusal for a user's SQL, with the columns that it could have used."""
    columns = ", ".join(cell.sandbox.columns(cell.typed))
    quotes = f" {QUOTES}" if error.lacks_column else ""
    return Refused(
        f"{what} cannot be used on {cell.name}. {error}.\nThe columns are {columns}.{quotes}"
    )


def _expressions(cell: OpenCell, question: Question, measures: dict[str, Rate]) -> dict[str, str]:
    conditions = {
        "kept": "true" if question.where is None else question.where,
        "passes": cell.manifest.bench.passes or "true",
    }
    for number, rate in enumerate(measures.values()):
        conditions |= {f"of_{number}": rate.of or "true", f"when_{number}": rate.when}
    return conditions


def _select(cell: OpenCell, source: str, question: Question, conditions: dict[str, str]) -> str:
    """Run the conditions over `source`, and return the name of the resulting relation."""
    sandbox = cell.sandbox
    columns = {f"level_{number}": identifier(name) for number, name in enumerate(question.by)}
    if not cell.counts.scored:
        # Facts are known only from conversations, so there is nothing to bind conditions to.
        for text in conditions.values():
            sandbox.expression(text)
        columns = dict.fromkeys(columns, "NULL") | dict.fromkeys(conditions, "false")
    else:
        _types(cell, source, list(columns.values()))
        checked = as_booleans(cell, source, conditions.values())
        columns |= {name: checked[text] for name, text in conditions.items()}
    for name in columns:
        if name.startswith("when_"):
            of = columns[name.replace("when", "of")]
            columns[name] = f"CASE WHEN {of} THEN {columns[name]} END"
    select = named_query("marks", conversations=source, marks=select_list(columns))
    table = sandbox.arrow(cell.scoped(select))
    if len(table) != cell.counts.scored:
        raise BadSql("It must give one answer for each conversation")
    return sandbox.add(table)


def _types(cell: OpenCell, source: str, expressions: Sequence[str]) -> list[str]:
    """The SQL type of each. Bound alone, so that no name in one can resolve to a column of ours."""
    if not expressions:
        return []
    columns = ", ".join(f'{sql} AS "?{number}"' for number, sql in enumerate(expressions))
    select = cell.scoped(f"SELECT {columns} FROM {source}")
    return list(cell.sandbox.columns(f"({select})").values())


def _boolean(sql: str, kind: str) -> str:
    if kind == "BOOLEAN":
        return sql
    if kind != "JSON":
        raise BadSql(f"{NOT_A_CONDITION} {kind}")
    refusal = f"error('{NOT_A_CONDITION} a JSON ' || json_type({sql}))"
    wrong = f"json_type({sql}) NOT IN ('BOOLEAN', 'NULL')"
    return f"(CASE WHEN {wrong} THEN {refusal} ELSE {sql}::BOOLEAN END)"


def _diagnose(cell: OpenCell, question: Question, measures: dict[str, Rate]) -> dict[str, str]:
    """Refuse the user's mistakes, and return the bench's by column, to be shown as caveats."""
    columns = cell.sandbox.columns(cell.typed)
    for name in question.by:
        if cell.counts.scored and name.lower() not in map(str.lower, columns):
            hint = suggest(name, columns)
            raise Refused(f"{cell.name} has no dial or column {name!r} for --by. {hint}")
    if question.where is not None and (error := _error_in(cell, Rate(question.where))):
        raise explain(cell, "--where", error)
    problems = {}
    if error := _error_in(cell, Rate(cell.manifest.bench.passes or "true")):
        problems["passes"] = str(error)
    for number, (name, rate) in enumerate(measures.items()):
        if error := _error_in(cell, rate):
            if name in question.added:
                raise explain(cell, f"The measure {name!r}", error)
            problems[f"of_{number}"] = problems[f"when_{number}"] = str(error)
    return problems


def _error_in(cell: OpenCell, rate: Rate) -> BadSql | None:
    try:
        _select(cell, cell.typed, Question(), {"of_0": rate.of or "true", "when_0": rate.when})
    except BadSql as error:
        return error
    return None


def _names(names: Sequence[str]) -> tuple[str, ...]:
    listed = names.split(",") if isinstance(names, str) else names
    return tuple(dict.fromkeys(name.strip() for name in listed if name.strip()))
