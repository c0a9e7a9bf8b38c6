"""Each target's rules for the fixed-point vector ops, against numpy, on odd lane counts too."""

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp, StringAttr, i32
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from qdialect.lowering.llvm.codegen import to_assembly
from qdialect.lowering.targets import find_target
from qdialect.lowering.to_vector import to_vector
from qdialect.lowering.vector import qv
from qdialect.lowering.vector.constant_pool import ConstantPool
from qdialect.lowering.vector.emitter import BlockEmitter
from qdialect.lowering.vector.memory import buffer_type, machine_type
from qdialect.lowering.vector.sink import BlockSink
from support.backends import same_bits
from support.cross import ENTRY, run_lowered
from support.data import random_codes
from support.machines import MACHINES, way_to_run

LANES = (1, 3, 20)


def lowered(target, cases):
    """A function that reads every case's operands and stores its result, and those operands."""
    inputs = [operand for _, operands, _ in cases for operand in operands]
    arrays = [*inputs, *(expected for *_, expected in cases)]
    module, block = (
        ModuleOp([]),
        Block(arg_types=[buffer_type(machine_type(a.dtype)) for a in arrays]),
    )
    emitter = BlockEmitter(target.machine, ConstantPool(module), BlockSink(block))
    buffers = list(map(emitter.value, block.args))
    loaded = iter([buffer.load(0, array.size) for buffer, array in zip(buffers, inputs)])
    for (emit, operands, _), output in zip(cases, buffers[len(inputs) :]):
        output.store(0, emit(*(next(loaded) for _ in operands)))
    emitter.insert(ReturnOp(emitter.constant(0, i32).ssa))
    module.body.block.add_op(FuncOp(ENTRY, (block.arg_types, [i32]), Region(block)))
    return module, inputs


def check(machine, cases):
    call, target = way_to_run(machine)
    module, inputs = lowered(target, cases)
    outputs = [(expected.shape, expected.dtype) for *_, expected in cases]
    for index, result in enumerate(run_lowered(call, module, target, inputs, outputs)):
        same_bits(result, cases[index][2], f"case {index}")


def dot(total, a, b):
    products = (a.astype(np.int64) * b).reshape(total.size, -1).sum(axis=1)
    return (
        lambda *values: qv.dot(*values, unsigned=a.dtype == np.uint8),
        (total, a, b),
        (total + products).astype(total.dtype),
    )


def random_dot(lanes, total, a, b):
    size = lanes * np.dtype(total).itemsize // np.dtype(a).itemsize
    left, right = random_codes(1, a, size), random_codes(2, b, size)
    left[:4], right[:4] = np.iinfo(a).min or 255, np.iinfo(b).min
    # A group's sum must fit: two bytes' products 16 bits, two words' products 32.
    right = right // 2 if size == 2 * lanes else right
    return dot(random_codes(3, total, lanes), left, right)


DOTS = [
    (np.int32, np.uint8, np.int8),
    (np.int32, np.int8, np.int8),
    (np.int32, np.int16, np.int16),
    (np.int16, np.uint8, np.int8),
]


@pytest.mark.parametrize("machine", MACHINES)
def test_dot(machine):
    # Where `pmaddubsw` would saturate.
    large = dot(np.int32([0]), np.uint8([250, 250, 0, 0]), np.int8([120, 120, 0, 0]))
    assert large[2] == 60000
    check(machine, [large, *(random_dot(lanes, *types) for types in DOTS for lanes in LANES)])


def narrow(lanes, source, to):
    limits, bits = np.iinfo(to), np.iinfo(source).bits
    x = random_codes(lanes, source, lanes) >> (np.arange(lanes) * 5 % bits).astype(source)
    x[1:5] = np.array([limits.min - 1, limits.max + 1, limits.min, limits.max])[: lanes - 1]
    return (
        lambda x: qv.saturating_narrow(x, limits.bits, unsigned=not limits.min),
        [x],
        x.clip(limits.min, limits.max).astype(to),
    )


def lookup(lanes, size):
    table = random_codes(size, np.uint8, size)
    index = (np.arange(1, lanes + 1) * 77 % size).astype(np.uint8)
    return lambda index: qv.lookup(table, index), [index], table[index]


def round_to_byte(lanes, zero_point, to):
    x = np.resize(
        np.float32([np.nan, 2.5, np.inf, -np.inf, 32767.5, 3e9, -3e9, -1e5, -99.5]), lanes
    )
    limits = np.iinfo(to)
    return (
        lambda x: qv.saturating_round(x, zero_point, unsigned=not limits.min),
        [x],
        np.fmax(np.rint(x) + zero_point, limits.min).clip(max=limits.max).astype(to),
    )


def floats(lanes):
    x = np.arange(lanes, dtype=np.float32) * 0.75 - 2.5
    # Its square needs 25 bits, so only a fused operation keeps the last one.
    near_one = np.full(lanes, 1 + 2**-12, np.float32)
    return [
        round_to_byte(lanes, -3, np.int8),
        round_to_byte(lanes, 200, np.uint8),
        (qv.round_to_int, [x], np.rint(x).astype(np.int32)),
        *((qv.round_even, [y], np.rint(y)) for y in (x, x.astype(np.float64))),
        (qv.fma, [near_one, near_one, -near_one], near_one * np.float32(2**-12)),
    ]


@pytest.mark.parametrize("machine", MACHINES)
def test_narrowing_tables_and_floats(machine):
    pairs = [
        (f"i{a}", f"{sign}{b}") for a in (2, 4, 8) for b in (1, 2, 4) for sign in "iu" if b < a
    ]
    cases = [narrow(lanes, *pair) for pair in pairs for lanes in (3, 20)]
    cases += [lookup(lanes, size) for size in (16, 256) for lanes in (1, 20)]
    check(machine, [*cases, *(case for lanes in LANES for case in floats(lanes))])


@pytest.mark.parametrize("machine", MACHINES)
def test_every_length_of_tail(machine):
    """One call runs the program on each length in turn, so that it is compiled only once."""
    call, target = way_to_run(machine)
    module = qd.build(
        lambda x: q.requant(x, 12345, 21, to=dtypes.I8), qd.tensor([None], dtypes.I16)
    )
    lengths = range(2 * 64 + 2)
    x = random_codes(0, np.int16, lengths[-1])
    expected = np.full((len(lengths), 256), 0xA5, np.uint8).view(np.int8)
    expected[:, : x.size] = np.where(
        np.arange(x.size) < np.c_[lengths], qd.evaluate(module, x), expected[:, : x.size]
    )
    [function] = module.ops
    function.sym_name = StringAttr("requant")
    assert to_vector(module, target)[0].interface.arena_bytes == 0
    driver = qd.parse(f"""
      func.func private @requant(memref<?xi16>, memref<?xi8>, memref<0xi8>, index) -> i32
      func.func @{ENTRY}(%x: memref<?xi16>, %rows: memref<?xi8>, %arena: memref<0xi8>) -> i32 {{
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %width = arith.constant 256 : index
        %stop = arith.constant {len(lengths)} : index
        scf.for %length = %zero to %stop step %one {{
          %start = arith.muli %length, %width : index
          %row = memref.view %rows[%start][%width] : memref<?xi8> to memref<?xi8>
          %status = func.call @requant(%x, %row, %arena, %length)
            : (memref<?xi16>, memref<?xi8>, memref<0xi8>, index) -> i32
        }}
        %fine = arith.constant 0 : i32
        func.return %fine : i32
      }}""")
    module.body.block.add_op(driver.body.block.detach_op(driver.body.block.last_op))
    outputs = [(expected.shape, np.int8), ((0,), np.int8)]
    same_bits(run_lowered(call, module, target, [x], outputs)[0], expected)


@pytest.mark.parametrize(
    ("triple", "cpu", "opcodes"),
    [
        ("x86_64", "alderlake", ["vpdpbusd", "vpdpwssd", "vpmaddubsw"]),
        ("x86_64", "cascadelake", ["vpdpbusd", "vpdpwssd", "vpmaddubsw"]),
        ("x86_64", "znver4", ["vpdpbusd", "vpdpwssd", "vpmaddubsw"]),
        ("aarch64", "cortex-a53", ["smull", "saddlp", "addp"]),
        ("aarch64", "neoverse-n1", ["sdot", "smull2", "addp"]),
    ],
)
def test_dot_selects_its_instructions(triple, cpu, opcodes):
    target = find_target(cpu, triple)
    # One at a time: among other work, LLVM may split `vpdpwssd` to shorten the critical path.
    modules = [lowered(target, [random_dot(16, *types)])[0] for types in DOTS]
    assert set(opcodes) <= {word for m in modules for word in to_assembly(m, target).split()}
