"""Checks a case, then times it against its peers."""

import math
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

import qdialect as qd

ROUNDS = 100
ROUND_SECONDS = 0.003


@dataclass(frozen=True)
class Peer:
    """Another runtime, ready to do the same work on the same inputs."""

    call: Callable[[], Any]
    results: Callable[[], Sequence[np.ndarray]]


@dataclass(frozen=True)
class Work:
    module: ModuleOp
    inputs: Sequence[np.ndarray]
    peers: Mapping[str, Peer]
    cpu: str = "host"


@dataclass(frozen=True)
class Case:
    name: str
    target: float
    """The least speed that passes, as a multiple of the fastest peer's."""
    prepare: Callable[[], Work]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peer_seconds: dict[str, float]
    peer_errors: dict[str, float]
    """The largest distance of each peer's results from the evaluator's."""

    @property
    def ratio(self) -> float:
        return min(self.peer_seconds.values()) / self.seconds


CASES: list[Case] = []


def case(name: str, *, target: float):
    """Decorates the function that prepares a row of the table."""

    def register(prepare):
        CASES.append(Case(name, target, prepare))
        return prepare

    return register


def measure(work: Work, rounds: int = ROUNDS) -> Measurement:
    run, inputs = qd.compile(work.module, cpu=work.cpu), work.inputs
    out = run(*inputs)
    expected = _as_tuple(qd.evaluate(work.module, *inputs))
    for got, wanted in zip(_as_tuple(out), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    errors = {name: _distance(peer, expected) for name, peer in work.peers.items()}
    calls = [lambda: run(*inputs, out=out), *(peer.call for peer in work.peers.values())]
    ours, *theirs = best_times(calls, rounds)
    return Measurement(ours, dict(zip(work.peers, theirs)), errors)


def best_times(calls: Sequence[Callable[[], Any]], rounds: int) -> list[float]:
    """The seconds of each call in its best round. They take turns, so all meet the same noise."""
    warm = [min(timeit.repeat(call, number=1, repeat=3)) for call in calls]
    counts = [math.ceil(ROUND_SECONDS / seconds) for seconds in warm]
    times = [[timeit.timeit(c, number=n) / n for c, n in zip(calls, counts)] for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def _as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def _distance(peer: Peer, expected: Sequence[np.ndarray]) -> float:
    peer.call()
    pairs = zip(peer.results(), expected, strict=True)
    return max(np.abs(got.astype(np.float64) - wanted).max() for got, wanted in pairs)
