"""The quantizer leaves in float the ops whose grids would destroy a tensor, and no others."""

import json
import re
import warnings

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.tools import qopt, qrun


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def causal(fill):
    return np.triu(np.full((8, 8), fill, np.float32), 1)


def scores(x):
    return q.matmul(x, normal(1, 8, 8) / 2)


def attend(masked):
    return q.matmul(q.softmax(masked), normal(2, 8, 8))


def boxes_and_scores(x):
    boxes = q.matmul(x, 100 * normal(1, 8, 4))
    return boxes, q.sigmoid(q.matmul(x, normal(2, 8, 2)))


UNITS = np.float32([1000, 1, 1, 1, 1, 1, 1, 1])
ALL = np.s_[...]

# The program, the part of its result that is at stake, and the ops that have to stay in float.
CASES = {
    "mask": (lambda x: attend(scores(x) + causal(-1e4)), ALL, "add softmax"),
    "least float": (lambda x: attend(scores(x) + causal(np.finfo("f").min)), ALL, "add softmax"),
    "mild mask": (lambda x: attend(scores(x) + causal(-500)), ALL, "add softmax"),
    "mask, then scale": (
        lambda x: attend(q.transpose((scores(x) + causal(-1e4)) * 0.5)),
        ALL,
        "add mul softmax",
    ),
    "mask by select": (
        lambda x: attend(q.select(q.constant(causal(1) > 0), -1e9, scores(x))),
        ALL,
        "softmax",
    ),
    "mask, then exp": (lambda x: q.exp(scores(x) / 4.0 + causal(-1e4)), ALL, "add exp"),
    "mask, then argmax": (lambda x: q.argmax(scores(x) + causal(-1e4)), ALL, "add"),
    "joined": (lambda x: q.concatenate(boxes_and_scores(x), 1), np.s_[:, 4:], "concatenate"),
    "joined flat": (
        lambda x: q.concatenate([q.reshape(part, [-1]) for part in boxes_and_scores(x)]),
        np.s_[32:],
        "concatenate",
    ),
    "joined, then split": (
        lambda x: [(both := q.concatenate(boxes_and_scores(x), 1))[:, :4], both[:, 4:]][::-1],
        ALL,
        "concatenate",
    ),
    "one head for both": (lambda x: q.matmul(x, normal(1, 8, 8) * UNITS), np.s_[:, 1:], "matmul"),
    "outlier channel": (
        lambda x: q.matmul(q.relu(scores(x) * UNITS), normal(2, 8, 8) / UNITS[:, None]),
        ALL,
        "mul matmul",
    ),
    "offset": (lambda x: (scores(x) + 2000.0) - 2000.0, ALL, "add sub"),
    "long softmax": (
        lambda x: q.softmax(q.matmul(x, normal(1, 8, 2000) / 8)),
        ALL,
        "softmax",
    ),
}

SETS = [(normal(seed, 8, 8),) for seed in range(10, 14)]


def program(function):
    return qd.build(function, qd.tensor([8, 8], "float32"))


def quantize(module, sets=SETS, **options):
    """The quantized module, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return qd.quantize(module, sets, **options), [str(w.message) for w in caught]


def relative_error(original, quantized, part):
    results = (qd.evaluate(module, *SETS[0]) for module in (original, quantized))
    wanted, got = ((r[0] if isinstance(r, tuple) else r)[part].astype(float) for r in results)
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(("function", "part", "kept"), CASES.values(), ids=CASES)
def test_just_the_destructive_ops_stay_in_float(function, part, kept):
    original = program(function)
    unprotected, messages = quantize(original, protect=False)
    assert relative_error(original, unprotected, part) > 0.15
    assert not messages
    protected, messages = quantize(original)
    assert relative_error(original, protected, part) < 0.05
    assert [re.match(r"q\.(\w+): '.*' stays in float, as", m)[1] for m in messages] == kept.split()


def test_the_warning_says_which_and_why():
    _, [message] = quantize(program(CASES["joined"][0]))
    assert re.fullmatch(
        r"q.concatenate: '%3' stays in float, as a grid with steps of [\d.]+ would destroy the "
        r"part of '%3' that comes from operand 1 \(a signal-to-noise ratio of 0.0 dB\)",
        message,
    )
    _, [message] = quantize(program(CASES["joined"][0]), output_type="quantized_int8")
    assert message.endswith("the grid of a quantized output_type may do the same")


def test_values_far_from_zero_keep_their_variation():
    _, [message] = quantize(program(lambda x: scores(x) + 5000.0))
    assert "q.add" in message and "the variation of" in message


def test_a_mask_that_is_an_input_with_open_sizes():
    types = qd.tensor([None, None], "float32"), qd.tensor([None], "float32")
    original = qd.build(lambda x, valid: q.softmax(x + (1 - valid) * -1e4), *types)
    sets = [{"valid": np.float32(np.arange(n) < 4), "x": normal(n, 3, n)} for n in (4, 6, 9)]
    module, messages = quantize(original, sets)
    assert len(messages) == 2
    inputs = sets[1]["x"], sets[1]["valid"]
    np.testing.assert_allclose(*(qd.evaluate(m, *inputs) for m in (module, original)), atol=0.01)


def test_one_scale_for_weights_that_differ_widely():
    def function(x):
        return q.matmul(x, normal(1, 8, 8) * UNITS)[:, 1:]

    assert not quantize(program(function))[1]
    assert "q.matmul" in quantize(program(function), per_channel=False)[1][0]


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (CASES["mask"][0], {"keep_float": ["q.add", "q.softmax"]}),
        (lambda x: attend(scores(x) + causal(-500)), {"activation_bits": 16}),
        (lambda x: attend(scores(x)), {"weight_bits": 4}),
        # Nothing reads the lost channels as they are, and improbable classes are meant to be 0.
        (lambda x: q.matmul(scores(x) * UNITS, normal(2, 8, 8)), {}),
        (lambda x: q.softmax(scores(x) - np.float32([0, 0, 0, 0, 0, 0, 15, 15])), {}),
        (lambda x: q.relu(scores(x) - 1000 * np.float32(UNITS > 1)), {}),
        (lambda x: scores(x * x * x), {"method": "percentile", "percentile": 80}),
    ],
)
def test_ordinary_noise_is_left_alone(function, options):
    module, messages = quantize(program(function), **options)
    assert not messages
    assert qd.to_text(module) == qd.to_text(
        quantize(program(function), protect=False, **options)[0]
    )


def test_the_order_of_many_sets_has_no_say():
    sets = [(normal(seed, 8, 8),) for seed in range(20)]
    original = program(CASES["joined"][0])
    assert quantize(original, sets)[1] == quantize(original, sets[::-1])[1] != []


def test_the_ranges_file_carries_the_ops_to_the_pass(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    original = program(CASES["mask"][0])
    (tmp_path / "net.mlir").write_text(qd.to_text(original))
    np.save("x.npy", np.stack([x for (x,) in SETS]))
    assert qrun.main(["net.mlir", "x.npy", "--calibrate", "r.json"]) == 0
    assert capsys.readouterr().err.count("stays in float") == 2
    content = json.loads((tmp_path / "r.json").read_text())
    assert (content["version"], list(content["keep_float"])) == (2, ["%1", "%2"])

    for protect in (True, False):
        assert qopt.main(["net.mlir", "-p", 'q-quantize{ranges="r.json"}']) == 0
        out, err = capsys.readouterr()
        assert qd.to_text(qd.parse(out)) == qd.to_text(quantize(original, protect=protect)[0])
        assert err.count("stays in float") == 2 * protect
        (tmp_path / "r.json").write_text(json.dumps(content | {"keep_float": {}}))
