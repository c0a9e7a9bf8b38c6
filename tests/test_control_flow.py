"""Calls, branches, loops and state, in the evaluator and in compiled code."""

import pickle
import subprocess

import numpy as np
import pytest

import qdialect as qd
from qdialect import control, q
from qdialect.ops import indexing
from qdialect.tools import qopt
from support.backends import check, same_bits

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.integers(-128, 128, (13, 13), np.int8)
VECTOR = qd.tensor([1, 13], "int8")


def cell(x, turns, hidden, calls):
    """Mixes the input into a hidden vector `turns` times, and halves that on every third call."""

    def turn(step, h):
        sums = q.matmul(h, q.constant(WEIGHTS), to="int32") + x.to("int32") * step.to("int32")
        return q.requant(sums, 1, 8, rounding="half_up", to="int8")

    mixed = control.for_loop(turns, turn, hidden)
    is_third = calls == 2
    kept = control.cond(is_third, lambda: mixed >> 1, lambda: mixed + x)
    return mixed, hidden, kept, q.select(is_third, 0, calls + 1)


def plain_cell(x, turns, hidden, calls):
    mixed = hidden
    for step in range(turns):
        sums = mixed.astype(int) @ WEIGHTS.astype(int) + x.astype(int) * step
        mixed = ((sums + 128) >> 8).clip(-128, 127).astype(np.int8)
    return (mixed, hidden), (mixed >> 1 if calls == 2 else mixed + x, (calls + 1) % 3)


FIRST_HIDDEN = np.arange(13, dtype=np.int8)[None]


@pytest.fixture(scope="module")
def recurrent():
    return qd.build(cell, VECTOR, qd.tensor([], "int32"), state=[FIRST_HIDDEN, np.int32(0)])


@pytest.fixture(scope="module")
def calls():
    """A hundred pairs of inputs and outputs, from plain numpy."""
    random, state, found = np.random.default_rng(1), (FIRST_HIDDEN, 0), []
    for _ in range(100):
        inputs = random.integers(-128, 128, (1, 13), np.int8), np.int32(random.integers(-1, 5))
        outputs, state = plain_cell(*inputs, *state)
        found.append((inputs, outputs))
    return found


def follows(run, calls):
    for inputs, outputs in calls:
        for result, wanted in zip(run(*inputs), outputs, strict=True):
            same_bits(result, wanted)


def test_the_evaluator_carries_state_in_a_list(recurrent, calls):
    state = []
    follows(lambda *inputs: qd.evaluate(recurrent, *inputs, state=state), calls)
    assert [array.shape for array in state] == [(1, 13), ()]
    follows(lambda *inputs: qd.evaluate(recurrent, *inputs), calls[:1] * 2)


@pytest.mark.parametrize("options", [{}, {"cpu": "generic"}, {"threads": 2}])
def test_compiled_code_keeps_state_until_it_is_reset(recurrent, calls, options):
    run = qd.compile(recurrent, **options)
    assert [info.name for info in run.inputs] == ["x", "turns"] and len(run.outputs) == 2
    follows(run, calls)
    run.reset()
    follows(run, calls)


def test_clones_and_pickles_go_their_own_ways(recurrent, calls):
    run = qd.compile(recurrent)
    follows(run, calls[:40])
    twins = run.clone(), run.clone(), pickle.loads(pickle.dumps(run))
    run.reset()
    for position in range(40, 100):
        for twin in twins:
            follows(twin, [calls[position]])
        follows(run, [calls[position - 40]])


@pytest.mark.parametrize("stage", ["", "q-to-kernels", "q-to-vector{naive=true}", "q-to-llvm"])
def test_each_stage_keeps_its_state_through_text(recurrent, calls, stage, tmp_path):
    (source := tmp_path / "cell.mlir").write_text(qd.to_text(recurrent))
    assert not qopt.main([str(source), "-p", stage, "-o", str(tmp_path / "stage.mlir")])
    run = qd.compile(qd.load(tmp_path / "stage.mlir"), reference=recurrent)
    follows(run, calls[:10])
    twin = run.clone()
    run.reset()
    follows(run, calls[:3])
    follows(twin, calls[10:20])


C_MAIN = """
#include <stdio.h>
#include "cell.h"
static _Alignas(CELL_ARENA_ALIGNMENT) unsigned char arena[CELL_ARENA_BYTES];
static _Alignas(CELL_STATE_ALIGNMENT) unsigned char states[2][CELL_STATE_BYTES];
int main(void) {
  int8_t x[13], results[2][13];
  int32_t turns;
  cell_reset(states[0]);
  cell_reset(states[1]);
  while (fread(x, 13, 1, stdin) && fread(&turns, 4, 1, stdin))
    for (int copy = 0; copy < 2; copy++) {
      if (cell(x, &turns, results[0], results[1], states[copy], arena)) return 1;
      fwrite(results, 26, 1, stdout);
    }
}
"""


def test_a_c_program_owns_the_state(recurrent, calls, tmp_path):
    (source := tmp_path / "cell.mlir").write_text(qd.to_text(recurrent))
    assert not qopt.main([str(source), "-t", "obj", "-o", str(tmp_path / "cell.o")])
    (tmp_path / "main.c").write_text(C_MAIN)
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "cell.o"], cwd=tmp_path, check=True)
    given = b"".join(array.tobytes() for inputs, _ in calls for array in inputs)
    printed = subprocess.run([tmp_path / "a.out"], input=given, capture_output=True, check=True)
    assert printed.stdout == b"".join(a.tobytes() for _, outputs in calls for a in outputs * 2)


def test_a_call_that_fails_leaves_the_state_alone():
    def count(index, seen):
        return seen + 0, indexing.scatter(seen, index, indexing.gather(seen, index) + 1)

    module = qd.build(count, qd.tensor([], "int32"), state=[np.zeros(3, np.int32)])
    state = []
    for run in (qd.compile(module), lambda index: qd.evaluate(module, index, state=state)):
        run(1)
        with pytest.raises(qd.Error, match="index is out of range"):
            run(3)
        assert run(0).tolist() == [0, 1, 0]


def test_a_while_loop_may_swap_what_it_carries():
    def fibonacci(limit, a):
        return control.while_loop(
            lambda a, b: q.reduce_max(a) < limit, lambda a, b: (b, a + b), a, a
        )

    module = qd.build(fibonacci, qd.tensor([], "int32"), qd.tensor([2], "int32"))
    start = np.int32([1, -2])
    check(module, [50, start], (start * 55, start * 89))
    check(module, [0, start], (start, start))


def test_nested_loops_fill_a_table_of_any_width():
    def table(row, rows):
        def outer(i, filled):
            product = control.for_loop(i, lambda _, total: total + row, row * 0)
            return indexing.scatter(filled, i, product)

        return control.for_loop(4, outer, rows)

    module = qd.build(table, qd.tensor([None], "int16"), qd.tensor([4, None], "int16"))
    for width in (1, 37):
        row = np.arange(width, dtype=np.int16)
        check(module, [row, np.ones((4, width), np.int16)], np.outer(np.int16(range(4)), row))


def test_only_the_branch_that_is_taken_can_fail():
    def safe(x, index):
        return control.cond(index < 3, lambda: indexing.gather(x, index), lambda: np.int8(-1))

    module = qd.build(safe, qd.tensor([3], "int8"), qd.tensor([], "int64"))
    for index, wanted in ((2, 7), (9, -1)):
        check(module, [[5, 6, 7], index], np.int8(wanted))


CALLS = """
!t = tensor<?x!quant.uniform<i8:f32, 0.5>>
func.func private @twice(%x: !t) -> !t {
  %y = q.add %x, %x : (!t, !t) -> !t
  return %y : !t
}
func.func @entry(%x: !t) -> !t {
  %first = arith.constant 1 : index
  %two = arith.constant 2 : index
  %stop = arith.muli %two, %two : index
  %y = scf.for %i = %first to %stop step %two iter_args(%kept = %x) -> (!t) {
    %next = func.call @twice(%kept) : (!t) -> !t
    scf.yield %next : !t
  }
  %z = func.call @twice(%y) : (!t) -> !t
  return %z : !t
}
"""


def test_calls_and_loops_as_mlir_users_write_them():
    check(qd.parse(CALLS), [np.int8([1, -3, 100])], np.int8([8, -24, 127]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("q.add %x, %x : (!t, !t)", "func.call @entry(%x) : (!t)", "cannot call itself"),
        ("step %two", "step %stop", "step must be a positive constant"),
        ("arith.muli", "arith.divsi", "arith.divsi: is not a q op"),
        ("constant 2 :", "constant 0 :", "step must be a positive constant"),
    ],
)
def test_what_cannot_run_is_refused_with_its_line(old, new, message):
    module = qd.parse(CALLS.replace(old, new))
    for use in (qd.compile, lambda module: qd.evaluate(module, np.int8([1]))):
        with pytest.raises(qd.Error, match=rf"<text>:\d+:\d+: .*{message}"):
            use(module)


@pytest.mark.parametrize(
    ("function", "state", "message"),
    [
        (lambda x: control.cond(x, lambda: x, lambda: x), [], "a predicate must be one bool"),
        (lambda x: control.for_loop(2, lambda i, y: y.to("int16"), x), [], "passes on tensor"),
        (lambda x: control.for_loop(2, lambda i, y: (y, y), x), [], "passes on 2 values"),
        (lambda x, s: (x, s.to("int16")), [np.int8(0)], "the last results are the next states"),
        (lambda x, a, b: a, [np.int8(0)] * 2, "the next value of each of its 2 states"),
    ],
)
def test_mistakes_in_building_are_named(function, state, message):
    with pytest.raises(qd.Error, match=message):
        qd.build(function, VECTOR, state=state)
