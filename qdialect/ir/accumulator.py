"""A model of the register in which hardware adds up products, for sums that may overflow."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from qdialect.ir.attributes import check_known
from qdialect.ir.dtypes import I64, Array
from qdialect.ir.errors import Error
from qdialect.ir.interval import Interval

_MAX_BITS, _MAX_COUNT = 63, 2**30


@dataclass(frozen=True)
class Accumulator:
    """A signed register of `bits` bits, which starts with the bias and adds the products in order.

    What does not fit it is treated as `overflow` says: "saturate" or "wrap". That applies to the
    bias, then after `every` so many products, and after the last. With `every=None` it applies only
    to the finished sum.

    With `spill`, the register is emptied into an exact total after each so many products. It then
    starts with 0, and the bias goes into that total.
    """

    bits: int
    overflow: str = "saturate"
    every: int | None = 1
    spill: int | None = None

    def __post_init__(self) -> None:
        check_known("overflow", self.overflow, ("saturate", "wrap"))
        self._check_count("bits", 2, _MAX_BITS)
        for name in ("every", "spill"):
            if getattr(self, name) is not None:
                self._check_count(name, 1, _MAX_COUNT)
        if self.every and self.spill and self.spill % self.every:
            raise Error(f"spill={self.spill} must be a multiple of every={self.every}")

    def _check_count(self, name: str, least: int, greatest: int) -> None:
        value = getattr(self, name)
        is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if not is_integer or not least <= value <= greatest:
            raise Error(f"an accumulator's `{name}` is from {least} to {greatest}, not {value!r}")
        object.__setattr__(self, name, int(value))

    @property
    def range(self) -> Interval:
        return Interval.of_width(self.bits, signed=True)

    @property
    def saturates(self) -> bool:
        return self.overflow == "saturate"

    @property
    def run(self) -> int | None:
        """How many products are added exactly before the register has to hold them; `None`: all."""
        return self.every or self.spill

    @property
    def depends_on_order(self) -> bool:
        """If not, the result is the exact sum, made to fit once."""
        return self.spill is not None or (self.saturates and self.every is not None)

    def fitted(self, x: Array) -> Array:
        """What the register makes of i64 values."""
        if self.saturates:
            return np.clip(x, self.range.low, self.range.high)
        unused = 64 - self.bits
        return (x << unused) >> unused

    def multiply_add(self, a: Array, b: Array, bias: Array) -> Array:
        """`a @ b + bias` on i64, as this accumulator computes it."""
        if self.run is None:
            return self.fitted(a @ b + bias)
        zero = np.zeros((*np.broadcast_shapes(a.shape[:-1], (*b.shape[:-2], 1)), b.shape[-1]), I64)
        total, register = (zero + bias, zero) if self.spill else (zero, self.fitted(zero + bias))
        for start in range(0, a.shape[-1], self.run):
            stop = start + self.run
            register = self.fitted(register + a[..., start:stop] @ b[..., start:stop, :])
            if self.spill and stop % self.spill == 0:
                total, register = total + register, zero
        return total + register

    def describe(self) -> str:
        """As the end of "a sum ..."."""
        verb = "saturates" if self.saturates else "wraps"
        when = {None: "at its end", 1: "at each product"}.get(
            self.run, f"every {self.run} products"
        )
        parts = f", in parts of {self.spill} products" if self.spill not in (None, self.run) else ""
        return f"{verb} to {self.bits} bits {when}{parts}"


@irdl_attr_definition
class AccumulatorAttr(Data[Accumulator]):
    """`#q.accumulator<bits = 16, overflow = saturate, every = 1>`. An absent count is `None`."""

    name = "q.accumulator"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Accumulator:
        start = parser.pos
        given: dict[str, Any] = {}

        def parse_entry() -> None:
            key = check_known(
                "key", parser.parse_identifier(), [f.name for f in fields(Accumulator)]
            )
            if key in given:
                raise Error(f"{key} is given twice")
            parser.parse_punctuation("=")
            given[key] = parser.parse_optional_identifier() or parser.parse_integer()

        try:
            parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_entry)
            return Accumulator(given.pop("bits", None), every=given.pop("every", None), **given)
        except Error as error:
            parser.raise_error(str(error), start)

    def print_parameter(self, printer: Printer) -> None:
        entries = (f"{key} = {value}" for key, value in asdict(self.data).items() if value)
        printer.print_string(f"<{', '.join(entries)}>")
