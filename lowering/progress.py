"""A progress bar for long compiles and proofs, on standard error if that is a terminal."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

_T = TypeVar("_T")

PATIENCE = 0.5
"""Seconds before the bar appears."""
_WIDTH = 24
_STAGES = {
    "optimizing": (0, 30),
    "vectorizing": (30, 90),
    "assembling": (90, 100),
}
"""Where each starts and ends, as a percentage of a typical network's compile."""


class _Bar:
    def __init__(self) -> None:
        self.wanted = self.drawn = ""
        self.is_due, self.drawing = False, threading.Lock()
        # A stage may go on for seconds between reports, so none of them can reveal the bar.
        self.timer = threading.Timer(PATIENCE, self.reveal)

    def reveal(self) -> None:
        self.is_due = True
        self.draw()

    def draw(self, line: str | None = None) -> None:
        # A terminal that has gone away is no reason to lose the compile.
        with self.drawing, suppress(OSError):
            self.wanted = self.wanted if line is None else line
            if self.is_due and self.wanted != self.drawn:
                print(f"\r{self.wanted:{len(self.drawn)}}\r", end="", file=sys.stderr, flush=True)
                self.drawn = self.wanted


_BAR: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def shown() -> Iterator[None]:
    """Shows the reports made within, and erases them at the end."""
    is_terminal = False
    # Standard error may be absent or closed.
    with suppress(AttributeError, ValueError):
        is_terminal = sys.stderr.isatty()
    token = _BAR.set(bar := _Bar() if is_terminal else None)
    try:
        if bar:
            # If the system has no thread to give, there is no bar.
            with suppress(RuntimeError):
                bar.timer.start()
        yield
    finally:
        _BAR.reset(token)
        if bar:
            bar.timer.cancel()
            bar.draw("")


def report(stage: str, done: float = 0) -> None:
    start, end = _STAGES[stage]
    draw("compiling", (start + (end - start) * done) / 100, stage)


def draw(activity: str, done: float, stage: str = "") -> None:
    """`done` runs from 0 to 1."""
    if bar := _BAR.get():
        percent = int(100 * done)
        bar.draw(f"{activity} [{'#' * (percent * _WIDTH // 100):{_WIDTH}}] {percent:2}% {stage}")


def track(stage: str, items: Sequence[_T]) -> Iterator[_T]:
    for position, item in enumerate(items):
        report(stage, position / len(items))
        yield item
