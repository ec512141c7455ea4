"""A session in which the end of one job may lead to another."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fleet.client.connection import Session
from fleet.client.progress_file import read_progress
from fleet.protocol import Ended, Job, Notice, Progress, Script, T
from fleet.store.cell import StoredCell

Hear = Callable[[Notice], None]


class Stage(Session):
    def __init__(self, cluster: str | None, metrics: tuple[str, int] | None = None) -> None:
        super().__init__(cluster, metrics)
        self._listeners: dict[str, tuple[Hear, Callable[[Ended], None]]] = {}

    def cast(self, job: Job, hear: Hear, end: Callable[[Ended], None]) -> None:
        """Add a job, with who is to hear of it."""
        self._listeners[job.key] = hear, end
        self.add(job)

    def direct(self, script: Script[T], hear: Hear, end: Callable[[T], None]) -> None:
        """Play a script's jobs, and pass on what it returns."""

        def advance(step: Callable[[], Job]) -> None:
            try:
                job = step()
            except StopIteration as stop:
                end(stop.value)
            else:
                self.cast(job, hear, lambda ended: advance(lambda: script.send(ended)))

        advance(lambda: next(script))

    def moments(self) -> Iterator[dict[str, Progress]]:
        """Play until no job is left. Yields each job's progress, a few times a second."""
        for news in self.play():
            match news:
                case Notice():
                    self._listeners[news.key][0](news)
                case Ended():
                    self._listeners.pop(news.key)[1](news)
            seen = {job.key: read_progress(StoredCell(job.folder)) for job in self.jobs}
            yield {key: progress for key, progress in seen.items() if progress}
