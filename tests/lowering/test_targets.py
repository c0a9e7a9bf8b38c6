"""Every CPU's code gives the evaluator's bits."""

import functools
import random

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from support.backends import same_bits
from support.data import all_pairs, every_code, random_codes
from support.emulation import run_emulated
from support.machines import MACHINES, check_on
from support.programs import BUILT_IN_ROUNDINGS, SPECIAL, random_array, random_program

SIGNED, UNSIGNED = qd.quantized(dtypes.I8, 0.0473, -3), qd.quantized(dtypes.U8, 0.0291, 128)
WIDER = qd.quantized(dtypes.I8, 0.0817, 5)


def vectors(*elements):
    return [qd.tensor([None], element) for element in elements]


def adds():
    def program(a, b):
        alike = q.storage_cast(q.bitcast(q.storage_cast(b), dtypes.I8), WIDER)
        return [
            q.add(a, b, to=WIDER, profile="onnx"),
            q.sub(a, b, to=UNSIGNED, profile="onnx"),
            *(q.add(a, alike, to=SIGNED, profile=name) for name in ("litert", "onnxruntime")),
        ]

    return qd.build(program, *vectors(SIGNED, UNSIGNED)), all_pairs(np.int8, np.uint8)


def tables():
    def program(a, b, c):
        entries = random_codes(1, np.uint8, 256)
        return [q.table(a, entries), q.table(b, entries[:16]), q.recip(c, to=UNSIGNED)]

    codes = np.resize(every_code(np.int8), 301)
    inputs = [codes, (codes >> 4).astype(dtypes.I4), codes[::-1]]
    return qd.build(program, *vectors(dtypes.I8, dtypes.I4, SIGNED)), inputs


def requants():
    def program(x):
        types = [dtypes.I8, dtypes.U8, dtypes.I16, dtypes.U16, dtypes.I8, dtypes.I32]
        return [
            q.requant(x, 3 << 29 | number % 2, 36, to=to, rounding=rounding, zero_point=3)
            for number, (rounding, to) in enumerate(zip(BUILT_IN_ROUNDINGS, types, strict=True))
        ]

    x = np.append(random_array(random.Random(2), 2001, dtypes.I32), np.arange(-999, 999))
    return qd.build(program, *vectors(dtypes.I32)), [x.astype(np.int32)]


def conversions():
    def program(x, codes):
        halves = qd.quantized(dtypes.U8, 0.5, 7)
        grids = [SIGNED, halves, qd.quantized(dtypes.I16, 1.0, 0)]
        return [*(q.quantize(x, to) for to in grids), q.round(x), q.dequantize(codes)]

    x = np.concatenate([SPECIAL, np.arange(-600, 600) / 4, [32767.5, -32768.5, 2**23 + 1]])
    inputs = [x.astype(np.float32), np.resize(every_code(np.uint8), x.size)]
    return qd.build(program, *vectors(dtypes.F32, UNSIGNED)), inputs


PROGRAMS = {make.__name__: make for make in (adds, tables, requants, conversions)}


@functools.cache
def case(key):
    module, inputs = PROGRAMS[key]() if key in PROGRAMS else random_program(key, bad_scales=False)
    return module, inputs, qd.evaluate(module, *inputs)


@pytest.mark.sampled(22)
@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_fixed_programs(name, machine):
    check_on(machine, *case(name))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("machine", MACHINES)
def test_random_programs(machine):
    # Neighbouring machines share most of their rules, so they take turns with the seeds.
    for seed in range(MACHINES.index(machine) % 2, 12, 2):
        check_on(machine, *case(seed))


@pytest.mark.parametrize("name", ["adds", "tables", "conversions"])
def test_emulation_is_right_on_code_that_most_hosts_also_run(name):
    module, inputs, expected = case(name)
    for result, wanted in zip(run_emulated(module, inputs, "x86-64-v3"), expected, strict=True):
        same_bits(result, wanted)
