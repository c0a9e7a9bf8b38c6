import re
import sys
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
M = 1518500251


@pytest.fixture(params=["with solver", "without solver"])
def any_install(request, monkeypatch):
    if request.param == "with solver":
        pytest.importorskip("z3")
    else:
        monkeypatch.setitem(sys.modules, "z3", None)


@pytest.fixture
def no_solver(monkeypatch):
    monkeypatch.setitem(sys.modules, "z3", None)


def compare(f, g, *dtypes, shape=(4,), **options):
    """The verdict. A counterexample has to be one."""
    a, b = (qd.build(h, *(qd.tensor(shape, dtype) for dtype in dtypes)) for h in (f, g))
    found = qd.equivalent(a, b, **options)
    assert (found.counterexample is not None) == (found.verdict == "refuted")
    assert bool(found) == (found.verdict == "proved")
    if found.counterexample is not None:
        x, y = (qd.evaluate(module, *found.counterexample) for module in (a, b))
        assert x.tobytes() != y.tobytes()
    return found


def requant(multiplier, shift, rounding, to="int32", **more):
    return lambda x: q.requant(x, multiplier, shift, rounding=rounding, to=to, **more)


def test_double_rounding_is_not_single_rounding(any_install):
    found = compare(requant(M, 47, "double"), requant(M, 47, "half_up"), "int32")
    product = int(found.counterexample[0][0]) * M
    high = (product + 2**30) >> 31
    assert (high + 2**15 - (high < 0)) >> 16 != (product + 2**46) >> 47


def test_the_low_bit_of_a_multiplier_matters(any_install):
    found = compare(requant(M, 54, "half_up", "int8"), requant(M - 1, 54, "half_up", "int8"), "i4")
    x = int(found.counterexample[0][0])
    assert (x * M + 2**53) >> 54 != (x * (M - 1) + 2**53) >> 54


def test_a_rewrite_that_is_wrong_for_one_input(any_install):
    # No constant is near that input, so no sample finds it.
    def hashed(x):
        return x * 747796405 + 12345

    found = compare(lambda x: x, lambda x: q.select(hashed(x) == 1550461434, x + 1, x), "int32")
    assert (int(found.counterexample[0][0]) * 747796405 + 12345) % 2**32 == 1550461434


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_multiplier_and_a_shift_scale_together(any_install, dtype):
    a, b = requant(M, 40, "half_even", "int8"), requant(4 * M, 42, "half_even", "int8")
    assert compare(a, b, dtype).verdict == "proved"


def test_a_wide_result_is_proved_by_the_solver():
    pytest.importorskip("z3")
    for dtype in ("int32", "int64"):
        found = compare(requant(M, 40, "half_even"), requant(4 * M, 42, "half_even"), dtype)
        assert (found.verdict, "solver" in found.reason) == ("proved", True)


def test_compiled_code_tries_every_input(no_solver):
    def mean(a, b, c):
        return ((a.to("int32") + b.to("int32")) >> 1) + c.to("int32")

    def without_carry(a, b, c):
        b = b.to("int16")
        return ((a & b) + ((a ^ b) >> 1)).to("int32") + c.to("int32")

    def slipped(a, b, c):
        return q.select((a * 77 == 539) & (b * 3 == 33) & c, mean(a, b, c) ^ 1, mean(a, b, c))

    found = compare(mean, without_carry, "int16", "int8", "bool")
    assert re.fullmatch("same bits on all 33,554,432 .*, in compiled code", found.reason)
    found = compare(mean, slipped, "int16", "int8", "bool")
    assert [x[0] for x in found.counterexample] == [7, 11, True]


def test_several_wide_inputs_need_the_solver(any_install):
    found = compare(lambda a, b, c: a * c + b * c, lambda a, b, c: (a + b) * c, *["int64"] * 3)
    if sys.modules.get("z3", True):
        assert found.verdict == "proved"
    else:
        assert (found.verdict, "qdialect[proofs]" in found.reason) == ("sampled", True)


def test_floats(no_solver):
    def to_byte(x):
        return q.cast(x, "int8", rounding="half_even")

    assert compare(lambda x: to_byte(x / 4), lambda x: to_byte(x * 0.25), "float32")
    assert compare(lambda x: to_byte(x / 4), lambda x: to_byte(x * 0.25), "float64")
    third = compare(lambda x: to_byte(x / 0.3), lambda x: to_byte(x * (1 / 0.3)), "float32")
    assert third.verdict == "refuted"
    zero = compare(lambda x: x, lambda x: x + 0.0, "float16")
    assert zero.counterexample[0].tobytes() == np.full(4, -0.0, np.float16).tobytes()
    assert compare(lambda a, b: a + b, lambda a, b: b + a, "f4", "f4").verdict == "sampled"


def test_one_channel_of_many_differs(no_solver):
    def by_channel(*multipliers):
        return requant(list(multipliers), 54, "half_up", "int8", axis=1)

    options = {"shape": (None, 3)}
    assert compare(by_channel(5, M, 7), by_channel(5, M - 1, 7), "i4", **options).counterexample
    assert compare(by_channel(5, M, 7), by_channel(6, M, 7), "i4", **options).verdict == "proved"


def test_a_difference_between_two_movements_is_found(no_solver):
    def moved(rounding):
        return lambda x: q.transpose(requant(M, 50, rounding, "int8")(q.reshape(x, [2, 2])))

    assert compare(moved("double"), moved("half_up"), "int32").verdict == "refuted"


def test_a_network_is_proved_layer_by_layer(no_solver):
    network = qd.load(EXAMPLES / "network.mlir", profile="litert")
    legal = qd.run_passes(network, "q-legalize")
    found = qd.equivalent(legal, qd.run_passes(legal, "q-strength-reduce,q-tabulate,q-fuse"))
    assert (found.verdict, "parts" in found.reason) == ("proved", True)
    other = qd.load(EXAMPLES / "network.mlir", profile="xnnpack")
    assert qd.equivalent(network, other).verdict != "proved"


def test_each_channel_is_tried_on_just_the_sums_that_it_can_have(no_solver):
    weights = np.int8([[1, 100]] * 40)  # The first channel's sums reach 40 * 127.

    def layer(bias, limit):
        def function(x):
            sums = q.matmul(x, weights, np.int32([bias, 0])) - np.int32([bias, 0])
            return q.min(sums, np.int32([limit, 1 << 30]))

        return qd.build(function, qd.tensor([1, 40], "int8"))

    assert qd.equivalent(layer(0, 1 << 30), layer(7, 40 * 127)).verdict == "proved"
    assert qd.equivalent(layer(0, 1 << 30), layer(7, 40 * 127 - 1)).verdict != "proved"


def test_other_programs_are_only_sampled():
    def turned(x):
        return q.reduce_sum(q.transpose(x), 1)

    found = compare(lambda x: q.reduce_sum(x, 0), turned, "int32", shape=(3, 3))
    assert str(found).startswith("only sampled: no difference on ")
    assert compare(lambda x: q.reduce_sum(x, 1), turned, "int32", shape=(3, 3)).counterexample
    assert compare(lambda x: q.reduce_sum(x, 0), turned, "int4", shape=(2, 1))


def test_a_later_stage_is_run():
    module = qd.build(lambda x: x * 3, qd.tensor([9], "int32"))
    wrong = qd.build(lambda x: x * 5, qd.tensor([9], "int32"))
    lowered = qd.run_passes(module, "q-to-vector")
    assert qd.equivalent(module, lowered).verdict == "sampled"
    assert qd.equivalent(lowered, wrong).verdict == "refuted"


def test_a_program_that_fails_more_often_is_refuted():
    a, b = (qd.build(f, qd.tensor([2], "float32")) for f in (lambda x: x, q.check_scale))
    assert "second program fails" in qd.equivalent(a, b).reason
    assert qd.equivalent(b, a).verdict != "refuted"


def test_results_that_take_other_open_sizes_are_not_proved():
    found = compare(lambda a, b: a * 0, lambda a, b: b * 0, "int8", "int8", shape=(None,))
    assert found.verdict == "sampled"


def test_state():
    def counter(update, start=0):
        state = [np.array([start, 0], np.int8)]
        return qd.build(lambda x, s: (s, update(x, s)), qd.tensor([2], "int8"), state=state)

    adding = counter(lambda x, s: s + x)
    assert qd.equivalent(adding, counter(lambda x, s: x + s)).verdict == "proved"
    assert qd.equivalent(adding, counter(lambda x, s: s + x, 1)).verdict == "refuted"
    found = qd.equivalent(adding, counter(lambda x, s: x - s))
    assert (found.verdict, len(found.earlier_calls)) == ("refuted", 2)


def test_only_codes_within_the_limits_of_an_input_count():
    def clamped(limits):
        type = qd.tensor([4], qd.quantized("int8", 0.5, limits=limits))
        functions = q.storage_cast, lambda x: q.max(q.storage_cast(x), -127)
        return qd.equivalent(*(qd.build(f, type) for f in functions)).verdict

    assert (clamped((-127, 127)), clamped(None)) == ("proved", "refuted")


def test_without_time_there_is_no_proof():
    found = compare(lambda x: x * 2, lambda x: x + x, "int32", timeout=0)
    assert (found.verdict, found.reason.endswith("the time ran out")) == ("sampled", True)


def test_mistakes():
    a, b = (qd.build(lambda x: x, qd.tensor([2], dtype)) for dtype in ("int8", "uint8"))
    with pytest.raises(qd.Error, match=r"one signature, not \(int8\[2\]\) -> "):
        qd.equivalent(a, b)
    with pytest.raises(qd.Error, match="expected a module"):
        qd.equivalent("a.mlir", a)
    with pytest.raises(qd.Error, match="seconds"):
        qd.equivalent(a, a, timeout="soon")


def test_nans_are_one_value_unless_their_bits_are_read():
    def halved(x):
        return q.bitcast(x, "uint32") >> 16

    def same(x):
        return q.bitcast(x, "float16")

    assert compare(same, lambda x: same(x) * 1.0, "int16")
    assert compare(halved, lambda x: halved(x * 1.0), "float32").verdict == "refuted"


def test_a_long_proof_shows_its_progress(no_solver, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("threading.Timer.start", lambda timer: timer.function())
    assert compare(lambda a, b: a + b.to("int16"), lambda a, b: b.to("int16") + a, "i2", "i1")
    assert "proving [############            ] 50%" in capsys.readouterr().err
