import re
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from support.data import IS_SWEEP, data_path
from support.language_models import MINILM

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_hardware_rounding_moves_some_outputs():
    share = re.search(r"outputs that differ: (.+)%", run("hardware_rounding.py"))[1]
    assert 0 < float(share) < 100


def test_the_wrong_rewrite_is_caught():
    output = run("custom_rewrite.py")
    assert "divide-by-requant: proved" in output
    assert "divide-by-requant: exit status 0" in output
    assert "output0[0] was -1 and is now -2\n  for a = -2, b = -1" in output
    assert "divide-by-shift: exit status 1" in output


def test_custom_op():
    assert "[-120  -64    0   64  120]" in run("custom_op.py")


@pytest.mark.sampled(0)
def test_dask_sweep():
    pytest.importorskip("distributed")
    output = run("dask_sweep.py")
    assert [float(ratio) > 30 for ratio in re.findall(r"(\S+) dB", output)] == [True] * 3
    changes = [float(change) for change in re.findall(r"move by (\S+)", output)]
    assert len(changes) == 4
    assert changes[0] == 0 < changes[-1]


def test_every_tile_keeps_the_bits():
    assert run("tile_search.py").count("us, same bits") == 12


@pytest.mark.sampled(0)
@pytest.mark.parametrize("where", [[], ["--dask"]] if IS_SWEEP else [[]])
def test_a_narrow_accumulator_loses_answers_in_the_width_sweep(tmp_path, where):
    files = data_path("models/pretrainedResnet.tflite"), data_path("models/photos_224.npy")
    widths = ["--weights", "8", "--activations", "8", "--accumulators", "10", "24", "--crops", "8"]
    output = run("width_sweep.py", *files, *widths, *where, "-o", tmp_path / "sweep.svg")
    narrow, wide = map(int, re.findall(r"(\d+)%", output))
    assert narrow < 50 and wide > 85
    assert "<svg" in (tmp_path / "sweep.svg").read_text()


@pytest.mark.sampled(0)
def test_like_sentences_are_the_most_similar():
    try:
        hf_hub_download(MINILM, "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model hub does not give MiniLM: {error}")
    output = run("sentence_similarity.py", "A man plays guitar", "Someone makes music", "It rains")
    same, alike, unlike = map(float, re.findall(r"^ *(-?\d\.\d{3})  ", output, re.MULTILINE))
    assert same == 1 and alike > unlike + 0.2
