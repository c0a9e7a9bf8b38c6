"""Decoders from tokens to logits: a small one with random weights, and in a sweep SmolLM2."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy import float32, int64, uint8

import qdialect as qd
from support.backends import same_bits
from support.data import IS_SWEEP, data_path, random_codes
from support.language_models import SMOLLM, as_function, empty_cache, in_chunks, write_smollm
from support.onnx_checks import MICROSOFT, Drawn, decibels
from support.runtimes import onnxruntime_session

ROOT = Path(__file__).resolve().parents[2]
WORDS = 50


def small_decoder():
    """One layer in the form of onnxruntime-genai's builder, with tied embeddings."""
    graph = Drawn()
    tokens = graph.input("input_ids", int64, ["n", "s"])
    mask = graph.input("attention_mask", int64, ["n", "t"])
    past = [graph.input(name, float32, ["n", 2, "p", "size"]) for name in ("key", "value")]
    used = graph.node("ReduceSum", mask, graph.integers([1]), keepdims=0)
    total = graph.node("Gather", graph.node("Shape", mask), graph.integers(1))
    last = graph.node("Sub", used, graph.integers([1]))
    counts = [graph.node("Cast", x, to=6) for x in (last, total)]

    def weights(columns):
        return graph.constant(random_codes(0, uint8, (columns, 2, 16))), graph.weights(columns, 2)

    def projected(x, given, columns):
        options = {"K": 64, "N": columns, "block_size": 32, "accuracy_level": 4, **MICROSOFT}
        normed = graph.node("SimplifiedLayerNormalization", x, graph.weights(64))
        return graph.node("MatMulNBits", normed, *given, **options)

    tied = weights(WORDS)
    table = graph.node("Reshape", tied[0], graph.integers([WORDS, 32]))
    x = graph.node("GatherBlockQuantized", table, tokens, tied[1], block_size=32, **MICROSOFT)
    turns = np.outer(np.arange(32), graph.rng.random(8))
    angles = [graph.constant(function(turns), float32) for function in (np.cos, np.sin)]
    inputs = projected(x, weights(128), 128), "", "", *past, *counts, *angles
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "scale": 0.01, **MICROSOFT}
    mixed, *present = graph.node_with_outputs(3, "GroupQueryAttention", *inputs, **options)
    return graph.write(projected(mixed, tied, WORDS), *present)


def test_the_example_generates_the_likeliest_tokens(tmp_path, capsys, monkeypatch):
    tokenizers = pytest.importorskip("tokenizers")
    (path := tmp_path / "model.onnx").write_bytes(small_decoder())
    words = tokenizers.models.WordLevel({str(n): n for n in range(WORDS)}, unk_token="0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr("sys.argv", ["", str(tmp_path), "3 14 15", "--tokens", "9"])
    runpy.run_path(str(ROOT / "examples" / "generate_text.py"), run_name="__main__")
    tokens = list(map(int, capsys.readouterr().out.split()))
    cache = [np.zeros((1, 2, 0, 16), float32)] * 2
    logits = in_chunks(as_function(onnxruntime_session(path.read_bytes())), tokens, cache, 12)
    assert tokens == [3, 14, 15, *logits[2:-1].argmax(1)]
    assert len(set(tokens[3:])) > 2


def perplexity(logits, tokens):
    shifted = logits[:-1].astype(float) - logits[:-1].max(1, keepdims=True)
    chosen = shifted[np.arange(len(shifted)), tokens[1:]]
    return np.exp(np.mean(np.log(np.exp(shifted).sum(1)) - chosen))


@pytest.mark.skipif(not IS_SWEEP, reason="it compiles a large model three times")
def test_smollm(tmp_path):
    tokenizers, hub = map(pytest.importorskip, ("tokenizers", "huggingface_hub"))
    try:
        path = write_smollm(data_path("transformers").parent, tmp_path)
    except OSError as error:
        pytest.skip(f"the model hub does not give SmolLM2: {error}")
    tokenizer = tokenizers.Tokenizer.from_file(hub.hf_hub_download(SMOLLM, "tokenizer.json"))
    page = tokenizer.compile().encode((ROOT / "README.md").read_text("utf-8")).ids[:512]
    run, prompt = qd.compile(module := qd.load(path)), page[:40]
    cache = empty_cache(run.outputs)

    wanted = in_chunks(partial(qd.evaluate, module), prompt, cache, 40)
    for each in (run, qd.compile(module, threads=2), qd.compile(module, cpu="generic")):
        for size in (40, 7, 1):
            same_bits(in_chunks(each, prompt, cache, size), wanted)

    peer = as_function(onnxruntime_session(str(path), optimize=True))
    ours, theirs = (in_chunks(each, page, cache, 512) for each in (run, peer))
    print(decibels(ours, theirs), perplexity(ours, page), perplexity(theirs, page))
    assert decibels(ours, theirs) > 20
    assert perplexity(ours, page) == pytest.approx(perplexity(theirs, page), rel=0.02)
