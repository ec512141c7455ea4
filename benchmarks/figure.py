"""One measured number, and the target that it is held to."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Figure:
    """With no target it is a baseline, or context for the figures beside it."""

    name: str
    value: float
    shape: str = "{:,.0f}"
    _: KW_ONLY
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def __str__(self) -> str:
        line = f"{self.name:<58}{self.shape.format(self.value):>12}"
        for word, bound in (("least", self.at_least), ("most", self.at_most)):
            if bound is not None:
                verdict = "MISSED" if self.missed else "met"
                line += f"   {verdict}: at {word} {self.shape.format(bound)}"
        return line


MEGABYTES = "{:,.0f} MB"
SECONDS = "{:,.1f} s"
SHARE = "{:.1%}"
TIMES = "{:,.2f}x"


class Spoiled(Exception):
    """The run did not do the work that was to be measured, so it gives no figure."""
