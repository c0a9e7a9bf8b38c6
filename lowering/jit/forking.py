"""Keeps a process usable that is forked while another thread compiles.

The child has only the thread that forked. Whatever the others had locked or switched off would
stay so for ever.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

DELAYING_FORKS = threading.RLock()
"""Held around short work that takes the locks of others: imports, and calls into llvmlite."""
_collector_pauses: list[object] = []


class ProcessLock:
    """A lock that is free in a forked child, whoever held it in the parent."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def lock(self) -> threading.Lock:
        return self._locks.get(pid := os.getpid()) or self._locks.setdefault(pid, threading.Lock())


@contextmanager
def without_collection() -> Iterator[None]:
    """Python's collector would spend nearly half of a compile walking the growing IR."""
    if not gc.isenabled():
        yield
        return
    _collector_pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        del _collector_pauses[-1:]


def collect_new_objects() -> None:
    """What the collector would do as soon as it may run again. Call it while LLVM is busy."""
    if _collector_pauses:
        # After this it may not run by itself, so the older generations get their turns here too.
        counts = zip(gc.get_count(), gc.get_threshold())
        due = [generation for generation, (count, most) in enumerate(counts) if count > most]
        gc.collect(max(due, default=0))


def _in_child() -> None:
    DELAYING_FORKS.release()
    if _collector_pauses:
        _collector_pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=DELAYING_FORKS.acquire,
        after_in_parent=DELAYING_FORKS.release,
        after_in_child=_in_child,
    )
