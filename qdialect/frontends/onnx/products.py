"""Convolutions and matrix products: on floats, on codes, and on plain integers."""

from collections.abc import Callable
from typing import Any

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends.onnx.axes import axis_moved
from qdialect.frontends.onnx.folding import folded
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.scales import Parameters
from qdialect.frontends.onnx.windows import channels_first, channels_last, sliding
from qdialect.ir import types
from qdialect.ir.dtypes import F32, I8, I16, I32, INTEGERS, U8
from qdialect.ir.errors import Error
from qdialect.profiles.byte_pairs import PAIRS, saturates_pairs


def _conv_options(op: Operator, x: Tensor, w: Tensor) -> dict[str, Any]:
    window = list(types.static(w.shape[1:-1]))
    if op.attribute("kernel_shape", "INTS", window) != window:
        raise Error(f"kernel_shape must be {window}, like the weights")
    strides, dilations, padding, _ = sliding(op, x, window)
    groups = op.attribute("group", "INT", 1)
    return {"strides": strides, "dilations": dilations, "padding": padding, "groups": groups}


def _centered(codes: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    """`codes - zero_point`. A vector of zero points lies along `axis`, counted from the end."""
    if codes.dtype not in (I8, U8) or (zero_point is not None and zero_point.dtype != codes.dtype):
        raise Error("takes 8-bit integers, with zero points of the same types")
    wide = codes.to(I16)
    if zero_point is None:
        return wide
    if len(zero_point.shape) == 1:
        shape = [] if zero_point.shape == (1,) else [*zero_point.shape, *[1] * (-1 - axis)]
        zero_point = folded(q.reshape(zero_point, shape))
    return wide - folded(zero_point.to(I16))


@converts("Conv", inputs=2, optional=1)
def conv(op: Operator, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    x, w = channels_last(x), channels_last(w)
    return channels_first(q.conv(x, w, bias, profile=op.profile, **_conv_options(op, x, w)))


@converts("ConvInteger", inputs=2, optional=2)
def conv_integer(
    op: Operator, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    x, w = channels_last(x), channels_last(w)
    x, w = _centered(x, x_zero, -1), _centered(w, w_zero, -len(w.shape))
    return channels_first(q.conv(x, w, **_conv_options(op, x, w)))


@converts("QLinearConv", inputs=8, optional=1)
def qlinear_conv(op: Operator, *inputs: Tensor) -> Tensor:
    x, w = channels_last(inputs[0]), channels_last(inputs[3])
    result = q.conv(
        Parameters.at(op, inputs, 1).holding(x),
        Parameters.at(op, inputs, 4, axis=0).holding(w),
        *inputs[8:],
        to=Parameters.at(op, inputs, 6).result_like(x),
        profile=op.profile,
        **_conv_options(op, x, w),
    )
    return q.storage_cast(channels_first(result))


def _as_matrices(a: Tensor, b: Tensor, multiply: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """As in numpy, a vector is one row on the left and one column on the right."""
    is_row, is_column = len(a.shape) == 1, len(b.shape) == 1
    result = multiply(
        folded(q.reshape(a, [1, *a.shape])) if is_row else a,
        folded(q.reshape(b, [*b.shape, 1])) if is_column else b,
    )
    *batch, rows, columns = result.shape
    return q.reshape(result, batch + [rows] * (not is_row) + [columns] * (not is_column))


def _check_one_type(*inputs: Tensor | None) -> None:
    if len(found := sorted({str(x.dtype) for x in inputs if x is not None})) > 1:
        raise Error(f"the inputs must have one element type, not {' and '.join(found)}")


def _product(
    op: Operator, multiply: Callable[..., Tensor], a: Tensor, b: Tensor, *bias: Tensor
) -> Tensor:
    """A product with the type of its factors. Integers sum in i32, whose low bits are right."""
    addend = [x.to(I32) if x.dtype in INTEGERS else x for x in bias]
    result = _as_matrices(a, b, lambda a, b: multiply(a, b, *addend, profile=op.profile))
    return result.to(a.dtype)


@converts("MatMul", inputs=2)
def matmul(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    _check_one_type(a, b)
    return _product(op, q.matmul, a, b)


@converts("com.microsoft.FusedMatMul", inputs=2)
def fused_matmul(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    def arranged(x: Tensor, side: str) -> Tensor:
        moves_batch, swaps = (op.attribute(name + side, "INT") for name in ("transBatch", "trans"))
        if len(x.shape) < 2:
            return x
        x = axis_moved(x, 0, -2) if moves_batch else x
        return axis_moved(x, -1, -2) if swaps else x

    result = matmul(op, arranged(a, "A"), arranged(b, "B"))
    return result if (alpha := op.attribute("alpha", "FLOAT", 1.0)) == 1 else q.mul(result, alpha)


@converts("MatMulInteger", inputs=2, optional=2)
def matmul_integer(
    op: Operator, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    def multiply(a: Tensor, b: Tensor) -> Tensor:
        exact = _centered(a, a_zero, -2) @ _centered(b, b_zero, -1)
        if not saturates_pairs(op.profile, a.dtype, b.dtype):
            return exact
        return exact + (q.apply("q.matmul", a, b, accumulator=PAIRS) - a @ b)

    return _as_matrices(a, b, multiply)


@converts("QLinearMatMul", inputs=8)
def qlinear_matmul(op: Operator, *inputs: Tensor) -> Tensor:
    def multiply(a: Tensor, b: Tensor) -> Tensor:
        return q.matmul(
            Parameters.at(op, inputs, 1, axis=-2).holding(a),
            Parameters.at(op, inputs, 4, axis=-1).holding(b),
            to=Parameters.at(op, inputs, 6).result_like(a),
            profile=op.profile,
        )

    return q.storage_cast(_as_matrices(inputs[0], inputs[3], multiply))


def _rows(op: Operator, a: Tensor, b: Tensor) -> Tensor:
    """The left factor of a Gemm, with the summed axis last."""
    if not a.shape or len(b.shape) != 2:
        raise Error("takes a tensor of rank 1 or more, and a matrix")
    if not op.attribute("transA", "INT") or len(a.shape) == 1:
        return a
    return folded(q.transpose(a, [*range(len(a.shape) - 2), -1, -2]))


def _as_bias(c: Tensor | None, columns: int | None) -> Tensor | None:
    """`c` as one term for each column, if all rows get the same."""
    if c is None or c.shape not in ((), (1,), (1, 1), (columns,), (1, columns)):
        return None
    return folded(q.broadcast(folded(q.reshape(c, c.shape[-1:])), [columns]))


@converts("Gemm", inputs=2, optional=1)
def gemm(op: Operator, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    _check_one_type(a, b, c)
    a, is_transposed = _rows(op, a, b), op.attribute("transB", "INT")
    multiply = q.fully_connected if is_transposed else q.matmul
    alpha, beta = (op.attribute(name, "FLOAT", 1.0) for name in ("alpha", "beta"))
    if c is not None and beta != 1:
        c = folded(c * beta) if beta else None
    if alpha == 1 and (bias := _as_bias(c, b.shape[not is_transposed])) is not None:
        return _product(op, multiply, a, b, bias)
    result = _product(op, multiply, a, b)
    result = result if alpha == 1 else result * alpha
    return result if c is None else result + c


@converts("com.microsoft.QGemm", inputs=2, optional=7)
def qgemm(op: Operator, a: Tensor, a_scale: Tensor, *rest: Tensor | None) -> Tensor:
    """Without a scale of its own, the result is float."""
    if (alpha := op.attribute("alpha", "FLOAT", 1.0)) != 1:
        a_scale = folded(a_scale * alpha)
    inputs = [a, a_scale, *rest, *[None] * (7 - len(rest))]
    if (b := inputs[3]) is None:
        raise Error("needs input 3")
    a, axis = _rows(op, a, b), 0 if op.attribute("transB", "INT") else 1
    multiply = q.matmul if axis else q.fully_connected
    if (bias := _as_bias(inputs[6], b.shape[axis])) is None and inputs[6] is not None:
        raise Error("the bias must be the same for every row")
    addend = [] if bias is None else [bias]
    left, right = Parameters.at(op, inputs, 1), Parameters.at(op, inputs, 4, axis=axis)
    if inputs[7] is None:
        a, b = _centered(a, left.zero_point, -2), _centered(b, right.zero_point, axis - 2)
        return multiply(a, b, *addend).to(F32) * (left.scale * right.scale)
    to = Parameters.at(op, inputs, 7).result_like(a)
    result = multiply(left.holding(a), right.holding(b), *addend, to=to, profile=op.profile)
    return q.storage_cast(result)
