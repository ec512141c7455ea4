"""Results for people to read.

The modules here lay each kind of result out as `blocks`, which `text` and `html` then write.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fleet.report.html.page import report

__all__ = ["report"]


def __getattr__(name: str) -> object:
    """Import the page on first use, so that printing text loads neither Jinja nor DuckDB."""
    if name != "report":
        raise AttributeError(f"module 'fleet.report' has no attribute {name!r}")
    from fleet.report.html.page import report

    return report
