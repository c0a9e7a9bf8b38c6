"""Arguments, `out=`, memory and specialization."""

import functools
import tracemalloc

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.lowering.jit import compiler, function, time_steps


class Subclass(np.ndarray):
    pass


@functools.cache
def difference(dtype="int32", threads=1):
    vector = qd.tensor([None], dtype)
    return qd.compile(qd.build(lambda a, b: a - b, vector, vector), threads=threads)


def numbers(*shape):
    return np.random.default_rng(shape).integers(-999, 999, shape, np.int32)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


LAYOUTS = {
    "plain": np.copy,
    "strided": lambda x: np.repeat(x, 2)[::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "subclass": lambda x: x.copy().view(Subclass),
    "unaligned": lambda x: np.frombuffer(bytearray(b"\0" + x.tobytes()), x.dtype, offset=1),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_as_input_as_out_and_as_both(layout):
    a, b = numbers(2, 131)
    x, out = layout(a), layout(np.zeros_like(a))
    assert np.array_equal(difference()(x, b), a - b)
    assert difference()(a, b, out=out) is out
    assert difference()(x, b, out=x) is x
    assert np.array_equal(out, a - b) and np.array_equal(x, a - b)


@pytest.mark.parametrize(("size", "threads"), [(300, 1), (300_001, 3)])
@pytest.mark.parametrize("shift", [-70, -1, 0, 1, 70])
def test_out_may_overlap_an_input(shift, size, threads):
    memory, b = numbers(size + 140), numbers(size)
    a, out = memory[70:][:size], memory[70 + shift :][:size]
    expected = a - b
    difference(threads=threads)(a, b, out=out)
    assert np.array_equal(out, expected)


MOVES = {
    "transpose": lambda x: q.transpose(x),
    "transpose and add": lambda x: q.transpose(x) + 1,
    "reverse and add": lambda x: x[::-1] + 1,
    "first row": lambda x: x - x[:1],
    "reduce": lambda x: x - q.reduce_max(x, 0),
    "identity": lambda x: x,
}


@pytest.mark.parametrize("body", MOVES.values(), ids=MOVES)
def test_in_place_when_elements_move(body):
    module, x = qd.build(body, qd.tensor([40, 40], "int32")), numbers(40, 40)
    expected = qd.evaluate(module, x.copy())
    qd.compile(module)(x, out=x)
    assert np.array_equal(x, expected)


def test_several_results():
    vector = qd.tensor([None], "int32")
    run = qd.compile(qd.build(lambda a, b: (a + b, a - b), vector, vector))
    a, b = numbers(2, 99)
    expected = [a + b, a - b]
    assert type(run(a, b)) is tuple and np.array_equal(run(a, b), expected)
    assert np.array_equal(run(a, b, out=[a.copy(), b.copy()]), expected)
    assert np.array_equal(run(a, b, out=(b, a)), expected)
    with pytest.raises(qd.Error, match="must not overlap"):
        run(a, b, out=(a, a))
    with pytest.raises(qd.Error, match="2 results, but `out` has 1"):
        run(a, b, out=a)


X = numbers(8)


@pytest.mark.parametrize(
    ("inputs", "out", "message"),
    [
        ((), None, "takes 2 inputs"),
        ((X,), None, "takes 2 inputs"),
        ((X,), (X, X), "takes 2 inputs"),
        ((X, X, X), None, "takes 2 inputs"),
        ((X, X, X), (), "takes 2 inputs"),
        ((X, X), (), "`out` has 0"),
        ((X, X), (X, X), "`out` has 2"),
        ((X, X), 3, "writeable numpy arrays"),
        ((X, X), np.broadcast_to(X, 8), "writeable numpy arrays"),
        ((X, X), X[:7], "`out` must have dtype int32 and shape"),
        ((X, X), X.view(np.float32), "`out` must have dtype int32"),
        ((X, X[:1]), None, "to agree with the others"),
        ((X[0], X), None, "must have shape"),
        ((None, X), None, "must have dtype"),
        ((X, X.view(np.uint32)), X, "must have dtype"),
    ],
)
def test_wrong_arguments(inputs, out, message):
    with pytest.raises(qd.Error, match=message):
        difference()(*inputs, out=out)


def test_lists_and_empty_arrays():
    assert difference()([5, 7], (1, 2)).tolist() == [4, 5]
    assert difference()(X[:0], X[:0]).shape == (0,)


@pytest.mark.parametrize("dtype", ["bool", "int4", "uint4"])
def test_stray_high_bits_are_ignored(dtype):
    module = qd.build(lambda x: x.to("int32"), qd.tensor([None], dtype))
    run = qd.compile(module)
    x = np.arange(256, dtype=np.uint8).view(run.inputs[0].dtype)
    assert np.array_equal(run(x), qd.evaluate(module, x))


def test_right_arrays_skip_the_python_checks(monkeypatch):
    run, (a, b, out) = difference(), numbers(3, 64)
    monkeypatch.delattr(function.CompiledFunction, "_call_with_checks")
    assert np.array_equal(run(a, b), a - b)
    assert np.array_equal(run(a, b, out=out), a - b)
    # The interpreter's own tuple and dict of arguments are all that there may be.
    assert peak_bytes(lambda: run(a, b, out=a)) < a.nbytes


@pytest.mark.parametrize("threads", [1, 2])
def test_no_memory_beyond_the_result(threads):
    run, x, slack = difference("int8", threads), np.ones(64 << 20, np.int8), 1 << 16
    assert peak_bytes(lambda: run(x, x)) < x.nbytes + slack
    assert peak_bytes(lambda: run(x, x, out=x.view(Subclass))) < slack
    assert peak_bytes(lambda: run(x, x, out=x)) < slack
    assert not x.any()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("body", [lambda x: q.argmax(x, 0), lambda x: x[1:] + 1])
def test_specializes_once_for_each_shape(body, threads, monkeypatch):
    compiled, real = [], compiler.compile_binary
    monkeypatch.setattr(compiler, "compile_binary", lambda *a: compiled.append(a) or real(*a))
    module = qd.build(body, qd.tensor([None, 6], "int32"))
    run = qd.compile(module, threads=threads)
    assert not compiled
    for rows in (3, 3, 5, 3, 5):
        assert np.array_equal(run(numbers(rows, 6)), qd.evaluate(module, numbers(rows, 6)))
    assert len(compiled) == 2


def test_steps_are_timed_one_by_one():
    module = qd.build(lambda x: x - q.reduce_max(x, 0), qd.tensor([None, 6], "int32"))
    timed = time_steps(module, [numbers(9, 6)], seconds=0.001)
    assert len(timed) >= 2 and timed[-1][0].kind == "elementwise"
    assert all(np.isfinite(seconds) for _, seconds in timed)
