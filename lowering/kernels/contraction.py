"""A `qk.contract` as its kernel generators see it, and what such a generator has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from qdialect.ir.accumulator import Accumulator
from qdialect.ir.dtypes import Array, DType
from qdialect.ir.extents import Extent
from qdialect.ir.interval import Interval
from qdialect.lowering.kernels.dots import Dot
from qdialect.lowering.kernels.elementwise import Body
from qdialect.lowering.kernels.kernel import Kernel
from qdialect.lowering.machine import Machine
from qdialect.lowering.qk.views import View, merge_some_axes, volume


@dataclass(frozen=True)
class Contraction:
    """`x`, the bias, the extras and the outputs have the axes [batches..., pixels..., channels]."""

    x: View
    """Where the input of each sum starts."""
    taps: View
    """The walk from there over the input of one sum."""
    weights: View
    """[batches..., channels, taps...] at first, and once packed whatever the kernel reads."""
    bias: View | None
    extras: Sequence[View]
    outputs: Sequence[View]
    epilogue: Body
    """From the sums and the extras to the outputs."""
    batch_rank: int
    dot: Dot
    result: DType
    sums: Interval | None
    weight_offset: int = 0
    """To be added to each of the weights."""
    accumulator: Accumulator | None = None
    products: Interval = Interval.of_width(64, signed=True)
    """Bounds on one product, for an accumulator."""

    @property
    def batches(self) -> tuple[Extent, ...]:
        return self.x.shape[: self.batch_rank]

    @property
    def pixels(self) -> tuple[Extent, ...]:
        return self.x.shape[self.batch_rank : -1]

    @property
    def channels(self) -> Extent:
        return self.x.shape[-1]

    @property
    def depth(self) -> Extent:
        """The number of products in each sum."""
        return volume(self.taps.shape)

    @property
    def multiply_adds(self) -> Extent:
        return volume(self.x.shape) * self.depth

    @property
    def output_bytes(self) -> Extent:
        """Of one pixel."""
        return sum(view.dtype.itemsize for view in self.outputs) * self.channels

    def rearranged(self, change: Callable[[list[View]], Sequence[View]]) -> "Contraction":
        """With one change made to all the views that have the axes of the sums."""
        bias = [self.bias] if self.bias else []
        x, *rest = change([self.x, *self.extras, *self.outputs, *bias])
        new_bias, count = rest.pop() if bias else None, len(self.extras)
        return replace(self, x=x, bias=new_bias, extras=rest[:count], outputs=rest[count:])

    def with_pixels_merged(self) -> "Contraction":
        pixel_axes = range(self.batch_rank, self.x.rank - 1)
        return self.rearranged(lambda views: merge_some_axes(views, pixel_axes))


MAX_TILE_VECTORS = 64


class Tile(NamedTuple):
    """The sums that share the registers: `rows` pixels by `vectors` times `lanes` channels."""

    rows: int
    vectors: int
    lanes: int


class Wish(NamedTuple):
    """What a researcher has fixed of a `Tile`."""

    rows: int | None = None
    vectors: int | None = None
    lanes: int | None = None


@dataclass(frozen=True)
class Packing:
    """A layout that copies can make, for weights that arrive only at run time.

    The weights are read as `given`, padded with zeros to `padded`, split into `split` and permuted.
    """

    given: Sequence[Extent]
    padded: Sequence[Extent]
    split: Sequence[Extent]
    permutation: Sequence[int]


class ContractionKernel(ABC):
    """A generator of kernels. A target may bring its own, which are then asked first."""

    name: str
    keeps_pixel_order: ClassVar[bool] = False
    """Whether it finishes each tile of pixels, in all channels, before it reads for the next. Its
    output may then overwrite the input that it has passed."""
    takes_weight_offset: ClassVar[bool] = False
    takes_accumulator: ClassVar[bool] = False
    takes_dot: ClassVar[bool] = True
    """Whether it multiplies as the op's `dot` says, and not in a way of its own."""

    @abstractmethod
    def obstacle(self, problem: Contraction, machine: Machine) -> str | None:
        """Why it cannot compute `problem`, whose weights may be packed already."""

    def is_worthwhile(self, problem: Contraction, machine: Machine) -> bool:
        """Whether to choose it when nobody asks for it. The weights are not packed yet."""
        return True

    @abstractmethod
    def choose_tile(self, problem: Contraction, machine: Machine, wish: Wish) -> Tile:
        """The best tile that fulfils `wish`; raises if there is none."""

    @abstractmethod
    def packed_shape(self, problem: Contraction, tile: Tile) -> Sequence[Extent] | None:
        """Of the packed weights, less any axes of batches. `None` if they are read as they lie."""

    @abstractmethod
    def pack(self, problem: Contraction, machine: Machine, tile: Tile, weights: Array) -> Array:
        """Constant weights in the layout that the kernel reads."""

    def run_time_packing(self, problem: Contraction, tile: Tile) -> Packing:
        """The same layout for other weights, unless `obstacle` refuses those."""
        raise NotImplementedError

    @abstractmethod
    def reads_beyond_input(self, problem: Contraction, tile: Tile) -> bool:
        """Whether a load may pass the last element of `x`, whose buffer then needs slack."""

    @abstractmethod
    def work(self, problem: Contraction) -> Extent:
        """About the instructions that it would take with vectors of one 32-bit lane."""

    @abstractmethod
    def emit(self, kernel: Kernel, problem: Contraction, tile: Tile) -> None: ...
