"""An example of each op for ops.md: its line of text, and what the evaluator gives for it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import qdialect as qd
from qdialect import q
from qdialect.ir import program
from qdialect.ir.segments import layout_of
from qdialect.ops import TensorOp

CODES = qd.quantized("int8", 0.5, -3)
REALS = [np.float32(row) for row in ([0.25, 1, 4], [2, -0.5, 4], [3, 3, 1])]
SIGNED = np.float32([-2.5, 0.25, 1.5])
BYTES = [np.int8([12, -7, 100]), np.int8([1, 2, 6])]
MATRIX, ROW = np.int8([[1, 2, 3], [6, 5, 4]]), np.float32([[1, 2, 5]])
IMAGE = np.float32([1, 2, 5, 3]).reshape(1, 4, 1)


class Codes(NamedTuple):
    """An input of the type `CODES`."""

    array: Any


def given(*inputs: Any, **properties: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return inputs, properties


def each(names: str, example: Any) -> dict[str, Any]:
    return {f"q.{name}": example for name in names.split()}


EXAMPLES = {
    **each("abs neg round floor ceil relu hard_swish sigmoid tanh erf gelu elu", given(SIGNED)),
    **each("and or xor shift_left shift_right", given(*BYTES)),
    **each("reduce_min reduce_max reduce_sum argmax", given(MATRIX, axes=[1])),
    **each("softmax log_softmax l2_normalize layer_norm", given(ROW, axis=1)),
    **each("windows average_pool max_pool", given(IMAGE, window=[2], strides=[2])),
    "q.constant": given(value=BYTES[0], to="int8"),
    "q.storage_cast": given(Codes(BYTES[0])),
    "q.quantize": given(SIGNED, to=CODES),
    "q.dequantize": given(Codes(BYTES[0])),
    "q.cast": given(SIGNED, to="int8", rounding="half_even"),
    "q.bitcast": given(BYTES[0], to="uint8"),
    "quant.qcast": given(SIGNED, to=CODES),
    "quant.dcast": given(Codes(BYTES[0]), to="float32"),
    "quant.scast": given(Codes(BYTES[0]), to="int8"),
    "q.requant": given(BYTES[0], multiplier=3, shift=1, rounding="half_up"),
    "q.weighted_sum": given(*BYTES, weights=[3, 5], offset=2, shift=2),
    "q.clamp": given(SIGNED, np.float32(0), np.float32(1)),
    "q.leaky_relu": given(SIGNED, alpha=0.5),
    "q.prelu": given(SIGNED, np.float32(0.5)),
    "q.compare": given(*BYTES, predicate="lt"),
    "q.select": given(np.bool_([True, False, True]), *BYTES),
    "q.leading_zeros": given(BYTES[0]),
    "q.table": given(BYTES[1].astype("uint4"), table=np.arange(16, dtype=np.uint8) ** 2),
    "q.reshape": given(MATRIX, shape=[3, 2]),
    "q.transpose": given(MATRIX, permutation=[1, 0]),
    "q.broadcast": given(BYTES[1], shape=[2, 3]),
    "q.slice": given(BYTES[0], starts=[0], stops=[3], steps=[2]),
    "q.pad": given(BYTES[1], np.int8(0), before=[2], after=[1]),
    "q.concatenate": given(*BYTES, axis=0),
    "q.gather": given(MATRIX, np.int32([2, 0]), axis=1),
    "q.scatter": given(BYTES[0], np.int32([2]), np.int8([9])),
    "q.size": given(MATRIX, axis=1),
    "q.random_bits": given(SIGNED, np.uint64(0)),
    "q.iota": given(MATRIX, sizes="s0_1 + 1"),
    "q.reshape_to": given(MATRIX, sizes="s0_0 * s0_1"),
    "q.broadcast_to": given(BYTES[1], MATRIX, sizes="s1_0, 3"),
    "q.mean": given(ROW, axes=[1]),
    "q.resize_bilinear": given(IMAGE[None, :, :2], size=[1, 4]),
    "q.conv": given(IMAGE, np.float32([[[1], [10]]]), strides=[2]),
    "q.matmul": given(MATRIX, np.int8([[1], [10], [100]])),
    "q.fully_connected": given(MATRIX, np.int8([[1, 10, 100]]), np.int32([1000])),
    "q.block_matmul": given(
        np.float32([1, 10, 100, 0]), np.uint8([[[129, 130, 127, 0]]]), np.float32([[0.5]]), bits=8
    ),
    "q.attention": given(*[IMAGE.reshape(1, 1, 4, 1)] * 3, np.int32([1, 2, 3, 4]), scale=0.0),
}
"""The inputs and the properties. Any other op is shown on as many of `REALS` as it needs."""


def example(op: type[TensorOp]) -> Iterator[str]:
    inputs, properties = EXAMPLES.get(op.name) or given(*REALS[: layout_of(op).counts[0]])
    arrays = [np.asarray(x.array if isinstance(x, Codes) else x) for x in inputs]
    elements = [CODES if isinstance(x, Codes) else array.dtype for x, array in zip(inputs, arrays)]
    types = [qd.tensor(array.shape, element) for array, element in zip(arrays, elements)]
    module = qd.build(lambda *operands: q.apply(op.name, *operands, **properties), *types)

    block = program.entry_function(module).body.block
    for value, name in (*zip(block.args, "abcd"), (block.last_op.operands[0], "y")):
        value.name_hint = name
    if arrays:
        yield "// " + ", ".join(f"%{name} = {shown(array)}" for name, array in zip("abcd", arrays))
    yield next(line.strip() for line in qd.to_text(module).splitlines() if "%y =" in line)
    yield f"// %y = {shown(qd.evaluate(module, *arrays))}"


def shown(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(map(shown, array))}]"
    return f"{array:.4g}" if array.dtype.kind == "f" else str(array).lower()
