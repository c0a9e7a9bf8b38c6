"""Model files and recorded results that others made."""

import numpy as np
import pytest

from qdialect.frontends import read_tflite
from qdialect.ir import program, types
from support.backends import check
from support.data import data_path, random_codes
from support.runtimes import run_litert

CASES = [
    *(f"add/add{n}" for n in range(0, 17, 2)),
    *(f"sub/sub{n}" for n in (0, 2, 4)),
    *(f"conv/conv{n}" for n in (0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20)),
    *(f"quantize/quantize{n}" for n in (0, 1)),
]


def signature(module):
    return program.entry_function(module).function_type


def recorded(path, type):
    values = np.loadtxt(path, types.dtype_of(type), delimiter=",")
    return values.reshape(types.shape_of(type))


@pytest.mark.sampled(25)
@pytest.mark.parametrize("profile", ["litert", "tflite-micro"])
@pytest.mark.parametrize("case", CASES)
def test_golden(case, profile):
    path = data_path(f"goldens/{case}.tflite")
    module = read_tflite(path, profile=profile)
    files = sorted(path.parent.glob(f"{path.stem}_input*.csv"))
    inputs = [recorded(*pair) for pair in zip(files, signature(module).inputs, strict=True)]
    (golden,) = path.parent.glob(f"{path.stem}_golden_*.csv")
    check(module, inputs, recorded(golden, *signature(module).outputs))


def test_simple_add_model():
    path = data_path("models/simple_add_model.tflite")
    module = read_tflite(path)
    inputs = [
        random_codes(seed, types.dtype_of(type), types.shape_of(type))
        for seed, type in enumerate(signature(module).inputs)
    ]
    check(module, inputs, run_litert(path.read_bytes(), inputs))
