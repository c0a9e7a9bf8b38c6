"""The kinds of case, and how each is checked and measured."""

import math
import os
import statistics
import time
import timeit
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

import qdialect as qd

_BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared"
DATA = Path(os.environ.setdefault("QDIALECT_TEST_DATA", str(_BESIDE_THE_CHECKOUT)))
ROUNDS = 100
ROUND_SECONDS = 0.003
SETTLE_SECONDS = 0.05


class Skipped(Exception):
    """A suite cannot run here, for the reason given."""


@dataclass(frozen=True)
class Peer:
    """Another runtime, ready to do the same work on the same inputs."""

    call: Callable[[], Any]
    results: Callable[[], Sequence[np.ndarray]] | None = None
    """`None` for a peer that only moves the same bytes."""
    exact: bool = False


@dataclass(frozen=True)
class Work:
    module: ModuleOp
    inputs: Sequence[np.ndarray]
    peers: Mapping[str, Peer]
    cpu: str = "host"
    threads: int = 1
    expected: Any = None
    """The right results, where the evaluator is not to give them."""

    @cached_property
    def compiled(self):
        return qd.compile(self.module, cpu=self.cpu, threads=self.threads)

    def checked(self):
        """The compiled function and its results, which equal the expected ones."""
        run = self.compiled
        run.reset()
        out = run(*self.inputs)
        wanted = qd.evaluate(self.module, *self.inputs) if self.expected is None else self.expected
        for a, b in zip(_as_tuple(out), _as_tuple(wanted), strict=True):
            if a.dtype != b.dtype or not np.array_equal(a, b):
                raise AssertionError("the compiled results differ from the expected ones")
        return run, out


@dataclass(frozen=True)
class Row:
    name: str
    ours: str = ""
    peers: str = ""
    ratio: float | None = None
    target: float | None = None
    """The least ratio that passes."""
    limit: str = ""
    is_within_limit: bool = True
    seconds: float | None = None

    @property
    def is_missed(self) -> bool:
        return not self.is_within_limit or (self.target is not None and self.ratio < self.target)


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[int, Mapping[str, Row]], Row | None]
    """Takes the number of rounds, and the suite's rows so far by name."""


CASES: list[Case] = []


def race(name: str, prepare: Callable[[], Work], *, target: float | None = None) -> None:
    """A row for our speed as a multiple of the fastest peer's; without a target, only reported."""

    CASES.append(Case(name, lambda rounds, _: raced(name, prepare(), rounds, target)))


def races(name: str, works: Mapping[str, Callable[[], Work]], *, target: float) -> None:
    """One row for many like races: the worst of them, with the median and those that miss."""

    def measure(rounds, _):
        short = max(rounds // 5, 3)
        rows = [raced(label, prepare(), short, target) for label, prepare in works.items()]
        worst = min(rows, key=lambda row: row.ratio)
        median = multiple(statistics.median(row.ratio for row in rows))
        met = sum(not row.is_missed for row in rows)
        title = f"{name}: the worst of {len(rows)} ({worst.name}); median {median}, {met} on target"
        return replace(worst, name=title)

    CASES.append(Case(name, measure))


def raced(name: str, work: Work, rounds: int, target: float | None) -> Row:
    run, out = work.checked()
    inputs, peers = work.inputs, work.peers
    notes = [_compare(label, peer, _as_tuple(out)) for label, peer in peers.items()]
    calls = [lambda: run(*inputs, out=out), *(peer.call for peer in peers.values())]
    ours, *theirs = best_times(calls, rounds, settle=work.threads > 1)
    text = "; ".join(f"{p} {duration(t)}{note}" for p, t, note in zip(peers, theirs, notes))
    return Row(name, duration(ours), text, min(theirs) / ours, target, seconds=ours)


def bound(name: str, amount: Callable[[int], float], *, under: float, show) -> None:
    """A row for `amount(rounds)` and its absolute limit. `show` writes them with their unit."""

    def measure(rounds, _):
        value = amount(rounds)
        return Row(name, show(value), limit=show(under), is_within_limit=value < under)

    CASES.append(Case(name, measure))


def summary(name: str, of: Sequence[str], *, target=None, combine=statistics.geometric_mean):
    """A row that combines the ratios of the earlier rows named, if they all ran."""

    def measure(_, rows):
        if not rows.keys() >= set(of):
            return None
        return Row(name, ratio=combine([rows[part].ratio for part in of]), target=target)

    CASES.append(Case(name, measure))


def best_times(calls: Sequence[Callable[[], Any]], rounds: int, settle=False) -> list[float]:
    """The seconds of each call in its best round. They take turns, so all meet the same noise."""

    def turn(call, count):
        if settle:
            # A thread pool spins after its last call, and would take a core from the next runner.
            time.sleep(SETTLE_SECONDS)
            call()
        return timeit.timeit(call, number=count) / count

    warm = [min(timeit.repeat(call, number=1, repeat=3)) for call in calls]
    counts = [math.ceil(ROUND_SECONDS / seconds) for seconds in warm]
    times = [list(map(turn, calls, counts)) for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def extra_bytes(work: Work) -> int:
    """The most memory that a function's first call holds, apart from its results."""
    work.checked()
    # A fresh function, since one that has run may keep its scratch memory.
    run = qd.compile(work.module, cpu=work.cpu, threads=work.threads)
    tracemalloc.start()
    try:
        results = _as_tuple(run(*work.inputs))
        return tracemalloc.get_traced_memory()[1] - sum(result.nbytes for result in results)
    finally:
        tracemalloc.stop()


def duration(seconds: float) -> str:
    return _in_units(seconds * 1e9, ["ns", "µs", "ms", "s"])


def size(count: float) -> str:
    return _in_units(count, ["B", "kB", "MB", "GB"])


def multiple(ratio: float) -> str:
    return f"{ratio:.2f}x"


def _in_units(value: float, units: Sequence[str]) -> str:
    if value >= 999.5 and len(units) > 1:
        return _in_units(value / 1000, units[1:])
    return f"{value:.3g} {units[0]}"


def _as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def _compare(label: str, peer: Peer, expected: Sequence[np.ndarray]) -> str:
    """A note on the largest distance of a peer's results from ours."""
    if peer.results is None:
        return ""
    peer.call()
    pairs = zip(peer.results(), expected, strict=True)
    distance = max(np.abs(got.astype(np.float64) - wanted).max() for got, wanted in pairs)
    if distance and peer.exact:
        raise AssertionError(f"{label} should be exact, but is off by {distance:g}")
    return f" (off by {distance:g})" if distance else ""
