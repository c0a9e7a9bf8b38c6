"""Where loops go around ops that are not element-wise."""

from xdsl.irdl import irdl_op_definition, operand_def

from qdialect import q
from qdialect.ir import program
from qdialect.ir.registry import OPS
from qdialect.ir.types import dtype_of, quantized, tensor
from qdialect.ops.base import QOp
from support.backends import optimize

CODES = quantized("int8", 0.5, -3)


@irdl_op_definition
class RunningSumOp(QOp):
    """Like a convolution, a barrier from 8 bits to 32."""

    name = "q.running_sum"
    input = operand_def()

    def result_shape(self, shapes):
        return shapes[0]

    def evaluate(self, x):
        return x.cumsum(dtype="int32")


def layer(x):
    total = q.apply(RunningSumOp.name, q.storage_cast(x), to="int32")
    return q.storage_cast(q.requant(total + 7, 3, 4, to="int8"), CODES)


def outline(function, *input_types):
    module = program.build(function, *input_types)
    optimize(module)
    program.verify(module)
    ops = list(program.entry_function(module).body.ops)[:-1]
    return [(op.name, *(str(dtype_of(type)) for type in op.result_types)) for op in ops]


def test_each_layer_keeps_its_epilogue_and_the_last_takes_the_residual_add(monkeypatch):
    monkeypatch.setitem(OPS, RunningSumOp.name, RunningSumOp)

    def block(x):
        return q.add(layer(x), layer(layer(q.recip(x))), profile="litert")

    loop, barrier = ("q.fused", "int8"), (RunningSumOp.name, "int32")
    assert outline(block, tensor([8], CODES)) == [loop, barrier] * 3 + [loop]


def test_a_computed_scale_does_not_split_the_loop():
    def scaled(x, scale):
        return q.dequantize(q.Scaled(x, scale * 2, 3))

    assert outline(scaled, tensor([8], "int8"), tensor([], "float32")) == [
        ("q.fused", "float32"),
        ("q.check_scale", "float32"),
        ("q.fused", "float32"),
    ]


def test_a_chain_deeper_than_the_stack_is_one_loop():
    def chain(x, y):
        for _ in range(1500):
            x = x + y
        return x

    assert outline(chain, *[tensor([None], "int32")] * 2) == [("q.fused", "int32")]
