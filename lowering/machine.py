"""What the kernel generators know of a CPU. A target supplies it; no kernel has such constants."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    """A model of a core and its memory, good enough to choose tiles by. The defaults are a PC's."""

    near_cache: int = 24 << 10
    middle_cache: int = 256 << 10
    """Bytes that can be counted on to stay in the first and in the second level of cache."""
    cache_line: int = 64
    stream_bytes: int = 1 << 20
    """From this size on, a row outgrows the near caches and is worth fetching ahead."""
    prefetch_distance: int = 1024
    staging_bytes: int = 96 << 10
    """The most scratch memory that a kernel may fill with a widened copy of its input."""
    is_memory_scarce: bool = False
    """Whether weights must stay as narrow as they are stored, even if wider ones are quicker."""
    prefers_size: bool = False
    """Whether short code matters more than quick code."""
    alignment: int = 64
    """Of constants, and of the buffers in the arena."""
    has_wide_products: bool = True
    """Whether a 64-bit product, add and shift are the cheapest way to scale an integer."""
    products_per_cycle: float = 2
    loads_per_cycle: float = 2
    middle_bytes_per_cycle: float = 24
    """How fast the second level of cache feeds the first."""
    instructions_per_cycle: float = 6
    dot_latency: int = 4
    """Cycles until a dot product that also adds can take its own result."""
    tile_overhead: int = 12
    """Cycles to enter and leave a tile."""


@dataclass(frozen=True)
class Machine:
    vector_bytes: int
    register_count: int
    core: Core = Core()
    pairs_wide_lanes: bool = False
    """Whether widening to 64 bits is cheapest on even and odd lanes apart."""
    has_fma: bool = False
    has_rounding_shift: bool = False
    has_matrix_unit: bool = False
    """Whether `qv.matrix_dot` has instructions."""
    dots: frozenset[str] = frozenset()
    """The signatures of `qv.dot` that have instructions, such as `i32 u8 i8 i32`."""
    fused_dot_bits: frozenset[int] = frozenset()
    """The widths of factors for which one instruction both multiplies and adds."""
    intrinsics: frozenset[str] = frozenset()
    """The LLVM intrinsics that this CPU has."""
