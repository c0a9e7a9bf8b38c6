"""Programs at the edges of what the lowering assumes."""

import gc

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.lowering.llvm.codegen import assemble
from qdialect.lowering.targets import find_target
from qdialect.lowering.to_vector import to_vector
from support import backends


def test_a_computed_scale_of_open_size():
    def main(x, largest):
        return q.quantize(x, q.Scaled("int8", largest / 100))

    module = qd.build(main, qd.tensor([None, 3], "float32"), qd.tensor([None, 1], "float32"))
    inputs = np.float32([[1, -2, 4], [8, 16, -32]]), np.float32([[4], [32]])
    backends.check(module, inputs, np.int8([[25, -50, 100], [25, 50, -100]]))


def test_a_float_bias_is_added_last():
    weights, bias = np.float32([[1, 0], [1, 0]]), np.float32([1, -0.0])
    module = qd.build(lambda x: q.matmul(x, weights, bias), qd.tensor([3, 2], "float32"))
    x = np.float32([[1e20, -1e20], [-0.0, -0.0], [2, 3]])
    backends.check(module, [x], np.float32([[1, 0], [1, 0], [6, 0]]))


def test_no_load_runs_past_the_arena():
    module = qd.build(lambda x: q.reduce_sum(x * x), qd.tensor([65], "int64"))
    target = find_target("znver4", "x86_64-linux-gnu")
    [lowered] = to_vector(module, target)
    *_, tail = (op for op in module.walk() if op.name == "vector.load")
    assert 8 * (64 + tail.result.type.element_count()) <= lowered.interface.arena_bytes


def test_an_arena_beyond_the_limit_is_refused():
    def main(x):
        return q.reduce_max(q.broadcast(x, [1 << 18, 1 << 18]) * 3)

    with pytest.raises(qd.Error, match="temporaries need"):
        qd.compile(qd.build(main, qd.tensor([1 << 18], "int64")))


def test_code_that_llvm_refuses_is_freed_safely():
    source = "define i32 @f() {\n %a = add i32 %b, 1\n %b = add i32 1, 1\n ret i32 %a\n}"
    with pytest.raises(qd.Error, match="LLVM refuses") as raised:
        assemble([source], find_target())
    del raised
    gc.collect()
