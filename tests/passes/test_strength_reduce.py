"""Cheaper forms give the same bits, and a wrong one is caught by the proof."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q, text
from qdialect.ir.interval import Interval
from qdialect.ir.rounding import ROUNDINGS
from qdialect.passes.analysis.ranges import integer_ranges
from qdialect.passes.legalize import LegalizePass
from qdialect.passes.strength_reduce import StrengthReducePass, byte_pairs, scaling
from qdialect.passes.strength_reduce.staircase import requant_steps
from support import backends

A, B, Y = (qd.quantized("int8", *grid) for grid in [(0.0473, -3), (0.0291, 11), (0.0617, 5)])
PAIRS = [codes.ravel().astype(np.int8) for codes in np.mgrid[:256, :256]]
SUMS = np.concatenate([np.arange(-200_000, 200_000), [-(2**31), 2**31 - 1]]).astype(np.int32)


def report(module, capsys, **options):
    module = module.clone()
    for stage in (LegalizePass(), StrengthReducePass(report=True, **options)):
        stage.apply(text.language_context(), module)
    return module, capsys.readouterr().err


def add(profile="litert"):
    types = qd.tensor([None], A), qd.tensor([None], B)
    return qd.build(lambda a, b: q.add(a, b, to=Y, profile=profile), *types)


def requant(rounding):
    def main(x):
        scaled = q.requant(x, 1518500251, 40, rounding=rounding, zero_point=-7, to="int8")
        return q.clamp(scaled, -7) if rounding == "double" else scaled

    return qd.build(main, qd.tensor([None], "int32"))


@pytest.mark.parametrize("profile", ["onnx", "litert", "onnxruntime", "xnnpack"])
def test_add_is_proved(profile, capsys):
    reduced, said = report(add(profile), capsys)
    assert "proved on all 65536 pairs" in said
    backends.check(reduced, PAIRS, qd.evaluate(add(profile), *PAIRS))


def typed_add(scales, profile, storage="int8"):
    a, b, y = (qd.quantized(storage, scale, 7) for scale in scales)
    types = qd.tensor([None], a), qd.tensor([None], b)
    return qd.build(lambda a, b: q.add(a, b, to=y, profile=profile), *types)


@pytest.mark.parametrize(
    "scales, profile, storage, form",
    [
        ((0.0313, 0.0207, 0.0452), "onnx", "int8", "corrected by a table"),
        ((0.0501, 0.0532, 0.035), "litert", "uint8", "corrected by a table"),
        ((0.0087, 0.0115, 0.0064), "litert", "int8", "corrected by two tables"),
        ((0.0117, 0.0177, 0.015), "onnx", "int8", "a product"),
        ((2**-5, 2**-5, 2**-4), "onnx", "uint8", "half_even"),
    ],
)
def test_an_add_with_many_ties_loses_its_division(scales, profile, storage, form, capsys):
    module, pairs = typed_add(scales, profile, storage), [x.view(storage) for x in PAIRS]
    reduced, said = report(module, capsys)
    assert form in said and "q.div" not in qd.to_text(reduced)
    backends.check(reduced, pairs, qd.evaluate(module, *pairs))


def test_tables_come_before_a_sum_that_needs_64_bits(capsys):
    a, b, y = (qd.quantized("int8", *grid) for grid in [(0.0703, 15), (0.0573, -17), (0.0682, -18)])
    types = qd.tensor([None], a), qd.tensor([None], b)
    module = qd.build(lambda a, b: q.add(a, b, to=y, profile="litert"), *types)
    reduced, said = report(module, capsys)
    assert "corrected by" in said
    backends.check(reduced, PAIRS, qd.evaluate(module, *PAIRS))


def test_a_sum_of_many_channels_is_scaled_on_whole_floats(capsys):
    multipliers = np.random.default_rng(0).integers(2**30, 2**31, 96).tolist()

    def main(x):
        sums = q.clamp(x, -(2**20), 2**20)
        return q.requant(sums, multipliers, [39] * 96, axis=1, rounding="half_up", to="int8")

    module = qd.build(main, qd.tensor([None, 96], "int32"))
    reduced, said = report(module, capsys)
    assert "whole floats" in said
    x = np.repeat(np.arange(-70_000, 70_000, 23, dtype=np.int32)[:, None], 96, axis=1)
    backends.check(reduced, [x], qd.evaluate(module, x))


@pytest.mark.parametrize("rounding", scaling._MONOTONE)
def test_steps_by_division_are_those_of_the_rounding(rounding):
    rng = np.random.default_rng(0)
    multipliers = np.array([0, 1, 2**30, 2**31 - 1, *rng.integers(1, 2**31, 59)])
    shifts, levels = rng.permutation(63), np.arange(-382, 511)[:, None]
    low, high = np.array(1 - 2**31), np.array(2**31 - 1)
    steps = requant_steps(multipliers, shifts, rounding, (low, high), levels)

    def reaches(x):
        exact = x.astype(object) * multipliers.astype(object)
        return ROUNDINGS[rounding](exact, shifts.astype(object)) >= levels

    assert (reaches(steps) | (steps > high)).all()
    assert (~reaches(steps - 1) | (steps == low)).all()


@pytest.mark.parametrize("rounding", ["floor", "half_up", "double"])
def test_a_form_proved_by_its_offsets_agrees_at_every_step(rounding, capsys):
    """The pass itself evaluates only some of the steps of so many channels."""
    rng = np.random.default_rng(1)
    multipliers = np.array([2**30, 3 << 29, *rng.integers(2**30, 2**31, 198)])
    shifts, zero_point = rng.integers(33, 43, 200), -128 if rounding == "double" else 3

    def main(x):
        scaling = {"rounding": rounding, "zero_point": zero_point, "axis": 1, "to": "int8"}
        return q.requant(q.clamp(x, -(2**22), 2**22), multipliers, shifts, **scaling)

    module = qd.build(main, qd.tensor([None, 200], "int32"))
    reduced, said = report(module, capsys)
    assert "whole floats" in said
    edges = np.arange(-129, 129)[:, None] - zero_point - (rounding != "floor") / 2
    near = np.rint(edges * 2.0**shifts / multipliers) + np.arange(-3, 4)[:, None, None]
    x = near.reshape(-1, 200).astype(np.int32)
    backends.same_bits(qd.evaluate(reduced, x), qd.evaluate(module, x))


@pytest.mark.parametrize("fma", [True, False])
@pytest.mark.parametrize("rounding", ["half_away", "half_even", "double"])
def test_requant_is_proved(rounding, fma, capsys):
    reduced, said = report(requant(rounding), capsys, fma=fma)
    assert "proved on both sides" in said
    backends.check(reduced, [SUMS], qd.evaluate(requant(rounding), SUMS))


def test_toward_zero_is_one_product(capsys):
    reduced, said = report(requant("toward_zero"), capsys)
    assert "one product" in said
    products = SUMS.astype(np.int64) * 1518500251
    expected = (np.sign(products) * (np.abs(products) >> 40) - 7).clip(-128, 127)
    backends.check(reduced, [SUMS], expected.astype(np.int8))


@pytest.mark.parametrize("profile", ["onnx", "litert"])
def test_quantize_needs_no_division(profile, capsys):
    module = qd.build(lambda x: q.quantize(x, A, profile=profile), qd.tensor([None], "float32"))
    reduced, said = report(module, capsys)
    assert "proved" in said and "q.div" not in qd.to_text(reduced)
    ties = ((np.arange(-140, 140) + 0.5) * 0.0473).astype(np.float32).view(np.int32)
    x = (ties[:, None] + np.arange(-4, 5, dtype=np.int32)).view(np.float32).ravel()
    x = np.concatenate([x, np.float32([np.nan, np.inf, -np.inf, 3e38, -0.0, 1e-45])])
    backends.check(reduced, [x], qd.evaluate(module, x))


def test_a_planted_weight_is_rejected(monkeypatch, capsys):
    search = byte_pairs.linear_forms

    def planted(*points):
        form = next(search(*points))
        yield form._replace(weights=(form.weights[0] + 3, form.weights[1]))

    monkeypatch.setattr(byte_pairs, "linear_forms", planted)
    monkeypatch.setattr(byte_pairs, "corrected_forms", lambda *_: [])
    reduced, said = report(add(), capsys)
    assert "kept" in said and "q.weighted_sum" not in qd.to_text(reduced)
    backends.check(reduced, PAIRS, qd.evaluate(add(), *PAIRS))


def test_a_planted_multiplier_is_rejected(monkeypatch, capsys):
    def nearly(x):
        return q.requant(x, 1518500251 + 300, 40, rounding="half_even", zero_point=-7, to="int8")

    monkeypatch.setattr(scaling, "_forms", lambda *_, fma: [scaling.Form("planted", nearly)])
    reduced, said = report(requant("half_even"), capsys)
    assert "kept" in said and "multiplier = 1518500251" in qd.to_text(reduced)


def test_ranges_follow_arithmetic_until_it_may_wrap():
    def main(x):
        centered = x.to("int16") - 100
        return centered, q.clamp(centered, 0) * 3, centered * 1000

    block = qd.build(main, qd.tensor([4], "uint8")).body.block.first_op.body.block
    found = [integer_ranges(block)[value] for value in block.last_op.operands]
    assert found == [Interval(-100, 155), Interval(0, 465), Interval(-32768, 32767)]


@pytest.mark.parametrize("rounding", ["floor", "half_away"])
@pytest.mark.parametrize("seed", range(3))
def test_a_weighted_sum_with_a_correction_is_exact(rounding, seed):
    rng = np.random.default_rng(seed)
    bits = [6, 13, 20][seed]
    *weights, offset = rng.integers(-(2**bits), 2**bits, 4).tolist()
    inputs = [rng.integers(0, 256, 300).astype(t) for t in rng.choice(["int8", "uint8"], 3)]
    form = {"weights": weights, "offset": offset, "shift": bits, "rounding": rounding}
    module = qd.build(
        lambda *xs: q.apply("q.weighted_sum", *xs, to="int8", **form),
        *(qd.tensor([300], x.dtype.name) for x in inputs),
    )
    total = sum(w * x.astype(np.int64) for w, x in zip(weights, inputs)) + offset
    nearest = np.sign(total) * ((np.abs(total) + 2 ** (bits - 1)) >> bits)
    expected = total >> bits if rounding == "floor" else nearest
    backends.check(module, inputs, expected.clip(-128, 127).astype(np.int8))
