"""What each op asks of a machine, counted from its primitives."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qdialect.ir import dtypes, program
from qdialect.ir.constants import constant_of
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.integer_math import ceil_div
from qdialect.ir.types import dtype_of, quantization_of, shape_of, static
from qdialect.ops.arithmetic import DivOp
from qdialect.ops.attention import AttentionOp
from qdialect.ops.bitwise import TableOp
from qdialect.ops.blocks import BlockMatmulOp, unpacked_codes
from qdialect.ops.fused import FusedOp
from qdialect.ops.products import ProductOp
from qdialect.passes.analysis.expansions import expansions
from qdialect.passes.inline import entry_alone


class Cost(NamedTuple):
    layer: str
    op: str
    multiply_adds: int
    """Those of convolutions and matrix products, padding included."""
    divisions: int
    bytes_read: int
    bytes_written: int
    weight_bytes: int
    """Of constant operands and tables. A shared constant is charged to its first user."""


def costs(module: ModuleOp) -> Iterator[Cost]:
    """The cost of each op that depends on an input. Codes count with the bits that they need."""
    function = program.entry_function(entry_alone(module))
    for name, argument in zip(program.input_names(function), function.body.block.args):
        if None in shape_of(argument.type):
            raise Error(f"the cost depends on the open sizes of {name!r}; give its shape (--shape)")
    charged: set[SSAValue] = set()
    for op, label, constants, block, _, turns in expansions(function):
        tables = [inner.table.array for inner in op.walk() if isinstance(inner, TableOp)]
        each_turn = (
            sum(map(_multiply_adds, block.ops)),
            _divisions(block),
            sum(map(_bytes, set(op.operands) - constants.keys())),
            sum(map(_bytes, op.results)),
        )
        stored = {source for value in constants for source in _stored_form(value)}
        weights = sum(map(_bytes, stored - charged)) + sum(table.nbytes for table in tables)
        if isinstance(op, BlockMatmulOp) and op.weights in stored - charged:
            weights -= _unused_bytes(constants[op.weights], op.bits.value.data)
        multiply_adds, divisions, read, written = (turns * count for count in each_turn)
        yield Cost(label, op.name, multiply_adds, divisions, read, written, weights)
        charged.update(stored)


def _stored_form(value: SSAValue) -> set[SSAValue]:
    """The constants behind `value`, such as codes and scales, if they take fewer bytes."""
    seen, pending = {value}, [value]
    while pending:
        if isinstance(op := pending.pop().owner, Operation):
            pending += set(op.operands) - seen
            seen.update(op.operands)
    sources = {source for source in seen if constant_of(source) is not None}
    return sources if sum(map(_bytes, sources)) < _bytes(value) else {value}


def _unused_bytes(packed: Array, bits: int) -> int:
    """Packed codes take 2, 4 or 8 `bits` each, of which their range may need fewer."""
    codes = unpacked_codes(packed, bits)
    width = int(np.ptp(codes)).bit_length() if codes.size else bits
    return codes.size * (bits - max(width, 2)) // 8


def _multiply_adds(op: Operation) -> int:
    match op:
        case ProductOp():
            return _size(op.result) * op.depth(shape_of(op.weights.type))
        case BlockMatmulOp():
            return _size(op.input) * static(shape_of(op.weights.type))[0]
        case AttentionOp():
            return (_size(op.query) + _size(op.result)) * static(shape_of(op.key.type))[2]
    return 0


def _size(value: SSAValue) -> int:
    return math.prod(static(shape_of(value.type)))


def _bytes(value: SSAValue) -> int:
    dtype, grid = dtype_of(value.type), quantization_of(value.type)
    if grid is None:
        return ceil_div(_size(value) * (8 if dtype == dtypes.BOOL else dtypes.bits(dtype)), 8)
    codes = ceil_div(_size(value) * grid.width, 8)
    if not grid.blocks:
        return codes
    zero_point_bits = grid.width if any(grid.zero_points) else 0
    return codes + ceil_div(len(grid.scales) * (dtypes.bits(grid.expressed) + zero_point_bits), 8)


def _divisions(block: Block) -> int:
    return sum(
        _size(op.results[0]) * (_divisions(op.block) if isinstance(op, FusedOp) else 1)
        for op in block.ops
        if isinstance(op, DivOp | FusedOp)
    )
