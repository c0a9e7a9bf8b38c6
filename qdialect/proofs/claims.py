"""The claim that two element-wise expressions are equal, and what a method finds out about it."""

import math
import time
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.differences import differing
from qdialect.ir.dtypes import Array
from qdialect.proofs.graph import Node
from qdialect.proofs.ranks import from_ranks, last_rank, to_ranks


class Proof(NamedTuple):
    method: str
    """Ends the sentence "it was proved by ..."."""
    detail: str


class Witness(NamedTuple):
    """A number for each variable, at which the two sides differ."""

    values: dict[Node, Array]


class Clock:
    """The time that the search for a proof has left."""

    def __init__(self, seconds: float) -> None:
        self.limit, self._end = seconds, time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)


class Claim:
    """`left` equals `right` for all values of the variables, in every channel.

    The variables are the nodes at which the element-wise ops end, and those of `cut`. A channel is
    a set of constants that meet at some place of the result. With `nans_are_equal`, all NaNs count
    as one value. That is right for an output, but within a program a bitcast can tell them apart.
    """

    def __init__(
        self, left: Node, right: Node, cut: Container[Node] = (), *, nans_are_equal: bool = False
    ) -> None:
        self.left, self.right, self._nans_are_equal = left, right, nans_are_equal
        nodes = sorted(ancestors([left, right], cut), key=lambda node: node.number)
        self.steps = [node for node in nodes if node.is_elementwise and node not in cut]
        self.variables = [n for n in nodes if n.constant is None and n not in self.steps]
        self.bounds = list(map(rank_bounds, self.variables))
        """The first and the last rank of each variable."""
        self.constants = _by_channel([node for node in nodes if node.constant is not None])
        """For each constant, its value in each channel, or one for all."""
        self.channels = max(map(len, self.constants.values()), default=1)

    @property
    def sizes(self) -> list[int]:
        return [last - first + 1 for first, last in self.bounds]

    @property
    def combinations(self) -> int:
        return math.prod(self.sizes)

    def constants_in(self, channels: Array | list[int]) -> dict[Node, Array]:
        return {n: a if len(a) == 1 else a[channels] for n, a in self.constants.items()}

    def differing(self, a: Array, b: Array) -> Array:
        return differing(a, b) if self._nans_are_equal else np.asarray(to_ranks(a) != to_ranks(b))

    def witness(self, ranks: Sequence[Array], channels: Array) -> Witness | None:
        """Evaluates both sides at these points. Of those that differ, the smallest reads best."""
        given = {v: from_ranks(r, v.dtype) for v, r in zip(self.variables, ranks)}
        values = given | self.constants_in(channels)
        for node in self.steps:
            values[node] = node.compute([values[operand] for operand in node.operands])
        wrong = np.broadcast_to(
            self.differing(values[self.left], values[self.right]), channels.shape
        )
        if not (places := np.flatnonzero(wrong)).size:
            return None
        with np.errstate(all="ignore"):
            sizes = np.zeros(len(places))
            for array in given.values():
                sizes += np.abs(np.log2(np.abs(array[places].astype(dtypes.F64)) + 2**-8))
        place = places[np.nan_to_num(sizes, nan=np.inf).argmin()]
        return Witness({variable: array[place] for variable, array in given.items()})

    def describe_all(self) -> str:
        channels = f" in each of {self.channels:,} channels" * (self.channels > 1)
        is_inner = any(variable.op is not None for variable in self.variables)
        what = "values of the results that they share" if is_inner else "inputs"
        return f"same bits on all {self.combinations:,} {what}{channels}"


Method: TypeAlias = Callable[[Claim, Clock], Proof | Witness | None]
"""Gives `None` for a claim that it does not fit, or cannot decide in time."""


def ancestors(roots: Iterable[Node], cut: Container[Node] = ()) -> set[Node]:
    """The nodes that these are computed from by element-wise ops, down to the `cut`."""
    found, pending = set[Node](), list(roots)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += node.operands if node.is_elementwise and node not in cut else ()
    return found


def rank_bounds(node: Node) -> tuple[int, int]:
    if node.range is None:
        return 0, last_rank(node.dtype)
    least = dtypes.limits(node.dtype)[0]
    return node.range.low - least, node.range.high - least


def _by_channel(nodes: Sequence[Node]) -> dict[Node, Array]:
    arrays = {node: node.constant for node in nodes if node.constant is not None}
    varying = {node: to_ranks(array) for node, array in arrays.items() if array.size > 1}
    found = {node: array.ravel() for node, array in arrays.items()}
    if varying:
        places = np.stack([ranks.ravel() for ranks in np.broadcast_arrays(*varying.values())], 1)
        for node, ranks in zip(varying, np.unique(places, axis=0).T):
            found[node] = from_ranks(ranks, node.dtype)
    return found
