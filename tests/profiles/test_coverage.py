"""A load warns of the ops that a runtime's profile has no checked recipe for."""

import warnings

import pytest
from numpy import int16, uint8

import qdialect as qd
from qdialect import q
from qdialect.profiles.profile import PROFILES
from qdialect.tools import qopt
from support.onnx_writer import sandwich

BYTES = qd.quantized(uint8, 0.1, 3)


@pytest.fixture
def saved(tmp_path):
    def save(function, *types):
        (path := tmp_path / "f.mlir").write_text(qd.to_text(qd.build(function, *types)))
        return path

    return save


def warnings_of(path, profile):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        qd.load(path, profile=profile)
    return [str(warning.message) for warning in caught]


def test_a_model_file_warns_and_names_the_node(model_file):
    path = model_file(sandwich("Exp", [(uint8, 0.1, 3)], (uint8, 0.2, 0), [4]))
    [message] = warnings_of(path, "onnxruntime")
    assert message.startswith("node 1 (Exp 'value1'): q.exp: onnxruntime has no checked recipe")
    assert warnings_of(path, "onnx") == []


@pytest.mark.parametrize("profile", ["onnxruntime", "tract"])
def test_each_op_is_named_once(saved, profile):
    """`tract` has a recipe of its own for all ops, which is checked only for some."""
    path = saved(lambda x: q.rsqrt(q.exp(q.exp(x + x))), qd.tensor([4], BYTES))
    assert [message.split(": ")[1] for message in warnings_of(path, profile)] == [
        "q.exp",
        "q.rsqrt",
    ]


@pytest.mark.parametrize(
    "shape, element, count",
    [
        ([4096], BYTES, 0),
        ([None], BYTES, 0),
        ([4097], BYTES, 1),
        ([8], qd.quantized(int16, 0.1), 1),
    ],
)
def test_a_recipe_that_declines_warns(saved, shape, element, count):
    assert len(warnings_of(saved(q.softmax, qd.tensor(shape, element)), "onnxruntime")) == count


def test_a_recipe_that_declines_for_one_scale_among_many_warns(saved, monkeypatch):
    def identity(op, x, *, out):
        return x.codes if x.scale.constant < 100 * out.scale.constant else None

    def chain(x):
        for scale in (0.2, 0.001, 0.002, 0.004):
            x = q.exp(x, to=qd.quantized(uint8, scale))
        return x

    monkeypatch.setitem(PROFILES["onnxruntime"].recipes, "q.exp", identity)
    [message] = warnings_of(saved(chain, qd.tensor([4], BYTES)), "onnxruntime")
    assert "f.mlir:4:" in message


def test_a_users_profile_inherits_on_purpose(saved, monkeypatch):
    monkeypatch.setitem(PROFILES, "mine", qd.Profile("mine", "onnxruntime"))
    assert warnings_of(saved(q.exp, qd.tensor([4], BYTES)), "mine") == []


@pytest.mark.filterwarnings("default")
def test_a_tool_warns_in_one_line(saved, capsys):
    assert qopt.main([str(saved(q.exp, qd.tensor([4], BYTES))), "--profile", "tract"]) == 0
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("warning: ")
    assert "q.exp: tract has no checked recipe" in line
