"""What a comparison finds, as plain data that pickles and merges."""

import math
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from qdialect.ir import dtypes
from qdialect.ir.differences import differing
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error


@dataclass(frozen=True)
class Tally:
    """How far two tensors lie apart: in codes, or in real units if they hold floats."""

    elements: int = 0
    differing: int = 0
    largest: float = 0
    """The largest finite difference, in size."""
    histogram: dict[int, int] = field(default_factory=dict)
    """Counts of integer differences by size: the key 4 stands for 3 to 4, and 8 for 5 to 8."""

    @classmethod
    def of(cls, a: Array, b: Array) -> Self:
        if a is b or not (wrong := differing(a, b)).any():
            return cls(a.size)
        x, y = (dtypes.widened(array)[wrong] for array in (a, b))
        if x.dtype.kind in "fc":
            with np.errstate(all="ignore"):
                gaps = np.abs(x - y)
            return cls(a.size, x.size, float(gaps[np.isfinite(gaps)].max(initial=0)))
        # The difference of any two integers of one type fits 64 unsigned bits.
        gaps = np.maximum(x, y).astype(dtypes.U64) - np.minimum(x, y).astype(dtypes.U64)
        counts = np.bincount(np.frexp((gaps - 1).astype(dtypes.F64))[1]).tolist()
        histogram = {1 << power: count for power, count in enumerate(counts) if count}
        return cls(a.size, x.size, int(gaps.max()), histogram)

    @property
    def share(self) -> float:
        return self.differing / (self.elements or 1)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.elements + other.elements,
            self.differing + other.differing,
            max(self.largest, other.largest),
            dict(sorted((Counter(self.histogram) + Counter(other.histogram)).items())),
        )


@dataclass(frozen=True)
class Row:
    """One layer, over all inputs."""

    operator: int
    kind: str
    tensor: str
    compared: int = 0
    """The number of input sets for which both sides have this tensor."""
    total: Tally = Tally()
    """Between the two sides, each running the whole program."""
    own: Tally = Tally()
    """Between the two sides when this layer gets the same inputs on both."""
    inherited: Tally = Tally()
    """What the differences in this layer's inputs alone do to its output."""
    unmodelled: tuple[str, ...] = ()
    is_hidden: bool = False
    """Whether the model file has no tensor for it, as for the next state of an LSTM."""
    lacks_inputs: bool = False
    """Whether it differs where its inputs were not recorded. Then only `total` is known."""

    def __add__(self, other: "Row") -> "Row":
        return replace(
            self,
            compared=self.compared + other.compared,
            total=self.total + other.total,
            own=self.own + other.own,
            inherited=self.inherited + other.inherited,
            unmodelled=tuple(dict.fromkeys(self.unmodelled + other.unmodelled)),
            lacks_inputs=self.lacks_inputs or other.lacks_inputs,
        )


@dataclass(frozen=True)
class Rounding:
    """How one side came by an element. What does not apply, or is not known, is `None`."""

    side: str
    result: Any
    accumulator: float | None = None
    multiplier: int | None = None
    shift: int | None = None
    ratio: float | None = None
    divisor: float | None = None
    exact: float | None = None
    """The scaled accumulator with no rounding, in steps of the result."""
    real: float | None = None
    """`exact` times the result's scale."""
    intermediate: float | None = None
    """What the last rounding sees, if an earlier one has moved it from `exact`."""
    rounding: str | None = None
    zero_point: int | None = None


@dataclass(frozen=True)
class Divergence:
    """The first element that differs, in the earliest layer that differs on any input."""

    layer: int
    """The place of its row in the report."""
    operator: int
    kind: str
    tensor: str
    input: int
    element: tuple[int, ...]
    sides: tuple[Rounding, Rounding]
    suspects: tuple[int, ...] = ()
    """Earlier operators whose outputs were not recorded. Any of them may be the cause instead."""
    cause: str | None = None
    """In words, if an accumulator's overflow makes the difference."""


@dataclass(frozen=True)
class Report:
    profile: str
    against: str
    inputs: int
    first: Divergence | None
    layers: tuple[Row, ...]
    wrong_constants: tuple[str, ...] = ()
    """Recorded constants that are not the program's."""
    unknown: tuple[str, ...] = ()
    """Recorded tensors whose names the program does not have."""
    matching_profiles: tuple[str, ...] | None = None
    """Those under which the program gives the recorded tensors, if that was tried."""

    @property
    def equal(self) -> bool:
        return self.first is None and not self.wrong_constants

    @property
    def skipped(self) -> int:
        """The number of layers that the recording lacks."""
        return sum(not (row.compared or row.is_hidden) for row in self.layers)

    def merge(self, later: "Report") -> "Report":
        """The report on this one's inputs, followed by those of `later`."""
        ours, theirs = (
            (r.profile, r.against, [(row.operator, row.kind) for row in r.layers])
            for r in (self, later)
        )
        if ours != theirs:
            raise Error("only reports on the same program and the same two sides can be merged")
        first = self.first
        if (other := later.first) and (first is None or other.layer < first.layer):
            tensor = self.layers[other.layer].tensor
            first = replace(other, input=self.inputs + other.input, tensor=tensor)
        return replace(
            self,
            inputs=self.inputs + later.inputs,
            first=first,
            layers=tuple(a + b for a, b in zip(self.layers, later.layers)),
            wrong_constants=tuple(dict.fromkeys(self.wrong_constants + later.wrong_constants)),
            unknown=tuple(dict.fromkeys(self.unknown + later.unknown)),
        )

    def to_dict(self) -> dict[str, Any]:
        """Data for `json.dumps`. Numbers that JSON lacks, such as NaN, become strings."""
        return {"equal": self.equal, "skipped": self.skipped, **_plain(asdict(self))}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    is_foreign = isinstance(value, complex) or (
        isinstance(value, float) and not math.isfinite(value)
    )
    return str(value) if is_foreign else value
