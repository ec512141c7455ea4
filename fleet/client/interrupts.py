"""Ctrl-C and SIGTERM: the first asks for an orderly stop, and the second does not ask."""

from __future__ import annotations

import signal
import threading
from typing import Any


class Interrupts:
    def __init__(self) -> None:
        self.happened = False
        self._before: dict[signal.Signals, Any] = {}

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._before[number] = signal.signal(number, self._note)

    def remove(self) -> None:
        while self._before:
            signal.signal(*self._before.popitem())

    def _note(self, *_: object) -> None:
        if self.happened:
            raise KeyboardInterrupt
        self.happened = True
