"""Test data: the files that are kept outside the repository, and inputs that expose roundings."""

import os
from pathlib import Path

import numpy as np
import pytest

IS_SWEEP = bool(os.environ.get("QDIALECT_ALL_CASES"))
"""Whether tests take their long form, as `make sweep` asks."""


def data_path(relative):
    """A file or folder under QDIALECT_TEST_DATA. Without it the test skips, but in CI it fails."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if not (root := os.environ.get("QDIALECT_TEST_DATA")):
        give_up(f"needs {relative}: set QDIALECT_TEST_DATA to the folder of models/ and goldens/")
    if not (path := Path(root, relative)).exists():
        give_up(f"{path} is missing")
    return path


def all_pairs(a_dtype, b_dtype):
    """Two flat arrays that hold every pair of 8-bit values between them."""
    return [grid.ravel() for grid in np.meshgrid(every_code(a_dtype), every_code(b_dtype))]


def every_code(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def random_codes(seed, dtype, shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def zero_point(dtype, offset):
    """The code that is `offset` from the middle of the type."""
    return offset + (np.iinfo(dtype).max + np.iinfo(dtype).min + 1) // 2


def near_ties(scale):
    """Floats at and beside each half step of `scale`, out to beyond the 8-bit codes."""
    ties = (np.arange(-600, 600) / 2 * np.float32(scale)).astype(np.float32)
    return np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])


def _random_triple(seed):
    rng = np.random.default_rng(seed)
    return tuple(zip(rng.uniform(0.01, 0.2, 3).tolist(), rng.integers(-60, 60, 3).tolist()))


# (scale, offset of the zero point) for two inputs and a result. Random scales barely tell one
# runtime's formula from another's; ties do, above all with an odd zero point in the result.
SCALE_TRIPLES = {
    "halves": ((0.5, 0), (0.5, 0), (1.0, 1)),
    "quarters": ((0.25, -3), (0.5, 7), (1.0, -5)),
    "tenths": ((0.1, 1), (0.1, -2), (0.2, 3)),
    "uneven": ((0.1, -128), (0.25, 127), (0.5, -1)),
    "random0": _random_triple(0),
    "random1": _random_triple(1),
}


def grids(triple, dtypes):
    """`(dtype, scale, zero_point)` for each tensor of one of the `SCALE_TRIPLES`."""
    return [(t, s, zero_point(t, z)) for t, (s, z) in zip(dtypes, SCALE_TRIPLES[triple])]
