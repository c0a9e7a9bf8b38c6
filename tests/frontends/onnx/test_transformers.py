"""The operators that ONNX Runtime's tools put into transformers, with open sizes."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
from numpy import float32, int8, int32, uint8

import qdialect as qd
from qdialect.lowering.jit.executable import Executable
from support.backends import same_bits
from support.data import random_codes
from support.onnx_checks import MICROSOFT, Drawn, agree, compiles_once


@pytest.fixture
def agrees(model_file):
    def compare(graph, *outputs, **options):
        module = agree(model_file(graph.write(*outputs)), graph.arrays, **options)
        assert compiles_once(module)
        return module

    return compare


def tokens(graph, width, length=5, batch=2, name="s"):
    return graph.given(graph.reals(batch, length, width), ["n", name, width])


def perhaps(graph, make, *arguments):
    return make(*arguments) if graph.pick(False, True) else ""


def quantized_weights(graph, rows, columns):
    """With 7 bits, as ONNX Runtime's sums of two products saturate on some CPUs."""
    dtype, shape = graph.pick(int8, uint8), graph.pick((), (columns,))
    codes = graph.constant(random_codes(0, dtype, (rows, columns)) // 2)
    scales, zero_points = graph.rng.uniform(0.001, 0.01, shape), graph.rng.integers(0, 9, shape)
    return codes, *graph.parameters(dtype, scales, zero_points)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("is_split", [False, True])
def test_dynamic_products_are_exact(agrees, is_split, seed):
    graph = Drawn(seed)
    depth, columns = graph.sizes(2, 1, 70)
    x, (codes, scale, zero_point) = tokens(graph, depth), quantized_weights(graph, depth, columns)
    bias = perhaps(graph, graph.weights, columns)
    inputs = x, codes, scale, zero_point, bias
    if is_split:
        a, a_scale, a_zero = graph.node_with_outputs(3, "DynamicQuantizeLinear", x)
        inputs = a, codes, a_scale, scale, a_zero, zero_point, bias
    name = "MatMulIntegerToFloat" if is_split else "DynamicQuantizeMatMul"
    agrees(graph, graph.node(name, *inputs, **MICROSOFT), compiled=seed == 0)


@pytest.mark.parametrize(
    "name, biases", [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 1), ("QuickGelu", 0)]
)
def test_gelus(agrees, name, biases):
    graph = Drawn()
    result = graph.node(name, tokens(graph, 8), *[graph.weights(8)] * biases, **MICROSOFT)
    agrees(graph, result, least=120)


@pytest.mark.parametrize("name, vectors", [("", 1), ("", 3), ("Simplified", 1), ("Simplified", 2)])
def test_skip_norms(agrees, name, vectors):
    graph = Drawn()
    inputs = tokens(graph, 24), tokens(graph, 24), *(graph.weights(24) for _ in range(vectors))
    outputs = graph.node_with_outputs(4, f"Skip{name}LayerNormalization", *inputs, **MICROSOFT)
    graph.nodes[-1].output[1:3] = "", ""
    plain = graph.node("SimplifiedLayerNormalization", outputs[3], graph.weights(24), epsilon=0.1)
    agrees(graph, outputs[0], outputs[3], plain, least=120, compiled=vectors == 2)


@pytest.mark.parametrize("swaps", ["transA", "transB", "transBatchA transBatchB transB"])
def test_fused_matmul(agrees, swaps):
    graph = Drawn()
    a, b = (graph.given(graph.reals(3, 3, 3)) for _ in range(2))
    options = dict.fromkeys(swaps.split(), 1)
    agrees(graph, graph.node("FusedMatMul", a, b, alpha=0.3, **options, **MICROSOFT), least=120)


def test_embeddings_with_their_norm(agrees):
    graph = Drawn()
    words, segments = (graph.given(graph.rng.integers(0, n, (2, 4), int32), "ns") for n in (9, 2))
    mask = graph.given(int32([[1, 1, 1, 1], [1, 1, 0, 0]]), "ns")
    tables = *(graph.weights(n, 8) for n in (9, 6, 2)), graph.weights(8), graph.weights(8)
    outputs = graph.node_with_outputs(
        3, "EmbedLayerNormalization", words, segments, *tables, mask, **MICROSOFT
    )
    agrees(graph, *outputs, least=120)


def angles(graph, pairs):
    turns = np.outer(np.arange(32), graph.rng.uniform(0, 1, pairs))
    return [graph.constant(function(turns), float32) for function in (np.cos, np.sin)]


@pytest.mark.parametrize("seed", range(8))
def test_rotary_embedding(agrees, seed):
    graph = Drawn(seed)
    x = tokens(graph, 24) if seed % 2 else graph.given(graph.reals(2, 3, 5, 8), ["n", 3, "s", 8])
    places = (
        graph.given([3]) if seed % 4 < 2 else graph.given(graph.rng.integers(0, 9, (2, 5)), "ns")
    )
    options = {"num_heads": 3, "rotary_embedding_dim": 4} if seed > 3 else {}
    inputs = x, places, *angles(graph, 2 if options else 4)
    result = graph.node(
        "RotaryEmbedding", *inputs, interleaved=graph.pick(0, 1), **options, **MICROSOFT
    )
    agrees(graph, result, least=120)


def cache(graph, length, heads=2, batch=2, size=16):
    return graph.given(graph.reals(batch, heads, length, size), ["n", heads, "p", size])


@pytest.mark.parametrize("seed", range(24))
def test_group_query_attention(agrees, seed):
    graph = Drawn(seed)
    batch, length, past = [(2, 5, 0), (2, 1, 6), (1, 3, 4)][seed % 3]
    widths = graph.pick([64, 32, 32], [128])
    parts = [*(tokens(graph, width, length, batch) for width in widths), "", ""][:3]
    caches = [cache(graph, past, batch=batch) for _ in range(2)]
    counts = graph.given(int32([past + length - 1] * batch), "n"), graph.given(int32(past + length))
    options = graph.pick({}, {"scale": 0.3}, {"softcap": 2.0}, {"local_window_size": 3})
    options |= graph.pick({}, {"smooth_softmax": 1})
    tables = angles(graph, 8) if graph.pick(False, True, True) else ["", ""]
    options |= {"do_rotary": int(any(tables)), "rotary_interleaved": graph.pick(0, 1)}
    bias = perhaps(graph, graph.given, graph.reals(1, 4, length, past + length), [1, 4, "s", "t"])
    inputs = *parts, *caches, *counts, *tables, "", bias, perhaps(graph, graph.weights, 4)
    outputs = graph.node_with_outputs(
        3, "GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, **options, **MICROSOFT
    )
    agrees(graph, *outputs, least=110, compiled=seed < 2)


@pytest.mark.parametrize("room", [0, 3])
def test_sequences_of_unequal_lengths_in_one_cache(model_file, room):
    graph = Drawn()
    parts = [graph.given(graph.reals(2, 1, width)) for width in (64, 32, 32)]
    caches = [graph.given(graph.reals(2, 2, 6 + room, 16)) for _ in range(2)]
    inputs = (
        *parts,
        *caches,
        graph.given(int32([6, 2])),
        graph.constant(7, int32),
        *angles(graph, 8),
    )
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, **MICROSOFT}
    result, keys, _ = graph.node_with_outputs(3, "GroupQueryAttention", *inputs, **options)
    first = graph.node("Slice", keys, *map(graph.integers, ([0], [3], [2])))
    path = model_file(graph.write(result, first, graph.node("Shape", keys)))
    agree(path, graph.arrays, least=110)


def padding_mask(graph, total):
    kinds = [
        (int32([total, total - 2]), "n"),
        ((np.arange(total) < [[total], [total - 1]]).astype(int32), "nt"),
        ((graph.rng.random((2, 5, total)) < 0.7).astype(int32) | (np.arange(total) == 0), "nst"),
    ]
    return perhaps(graph, graph.given, *graph.pick(*kinds))


@pytest.mark.parametrize("seed", range(12))
def test_multi_head_attention(agrees, seed):
    graph, past = Drawn(seed), 3 * (seed % 2)
    parts = [tokens(graph, 32) for _ in range(3)]
    bias, mask = perhaps(graph, graph.weights, 96), padding_mask(graph, 5 + past)
    scores = perhaps(graph, graph.given, graph.reals(1, 2, 5, 5 + past), [1, 2, "s", "t"])
    inputs = *parts, bias, mask, scores, *(cache(graph, past) for _ in range(2 if past else 0))
    options = {"num_heads": 2, "unidirectional": graph.pick(0, 1), **MICROSOFT}
    outputs = graph.node_with_outputs(3 if past else 1, "MultiHeadAttention", *inputs, **options)
    agrees(graph, *outputs, least=110, compiled=seed == 1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["Attention", "QAttention"])
def test_self_attention(agrees, name, seed):
    graph, past = Drawn(seed), 3 * (seed % 2)
    x, bias, mask = tokens(graph, 12), graph.weights(48), padding_mask(graph, 5 + past)
    inputs = x, graph.weights(12, 48), bias, mask
    if name == "QAttention":
        a, a_scale, a_zero = graph.node_with_outputs(3, "DynamicQuantizeLinear", x)
        codes, scale, zero_point = quantized_weights(graph, 12, 48)
        inputs = a, codes, bias, a_scale, scale, mask, a_zero, zero_point
    caches = [graph.given(graph.reals(2, 2, 2, past, 8), [2, "n", 2, "p", 8])] if past else []
    options = {"num_heads": 2, "unidirectional": graph.pick(0, 1), **MICROSOFT}
    outputs = graph.node_with_outputs(1 + len(caches), name, *inputs, *caches, **options)
    agrees(graph, *outputs, least=100)


def packed_weights(graph, columns, count, bits, block):
    packed = graph.constant(random_codes(0, uint8, (columns, count, block * bits // 8)))
    zero_points = random_codes(1, uint8, (columns, -(-count * bits // 8)))
    return packed, graph.weights(columns, count), perhaps(graph, graph.constant, zero_points)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_weights_in_blocks(agrees, bits, level, seed):
    graph = Drawn(seed)
    block, count, columns = graph.pick(16, 32, 64), *graph.sizes(2, 1, 9)
    depth = count * block - graph.pick(0, 5)
    inputs = tokens(graph, depth), *packed_weights(graph, columns, count, bits, block)
    options = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    bias = perhaps(graph, graph.weights, columns)
    result = graph.node("MatMulNBits", *inputs, "", bias, **options, **MICROSOFT)
    agrees(graph, result, least=110, compiled=seed == 0 and bits == 4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "dtype, bits", [(uint8, 4), (uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)]
)
def test_embeddings_in_blocks(agrees, dtype, bits, seed):
    graph = Drawn(seed)
    per_byte = 8 // bits if dtype is uint8 else 1
    table, zero_points = (
        random_codes(seed, uint8, (7, -(-size // per_byte))).astype(dtype) for size in (48, 3)
    )
    indices = graph.given(graph.rng.integers(-7, 7, (2, 5)), "ns")
    inputs = graph.constant(table), indices, graph.weights(7, 3)
    inputs += (graph.constant(zero_points),) * (seed % 2)
    result = graph.node("GatherBlockQuantized", *inputs, bits=bits, block_size=16, **MICROSOFT)
    agrees(graph, result, compiled=seed == 1)


def decoder(model_file, layers=1):
    """The file of a small decoder, and its inputs for a prompt of 19 tokens."""
    graph = Drawn()

    def projected(x, columns):
        options = {"K": 64, "N": columns, "block_size": 32, "accuracy_level": 4, **MICROSOFT}
        return graph.node("MatMulNBits", x, *packed_weights(graph, columns, 2, 4, 32), **options)

    x, caches = tokens(graph, 64, 19, 1), [cache(graph, 0, batch=1) for _ in range(2 * layers)]
    counts, tables = (graph.given(int32([0])), graph.given(int32(0))), angles(graph, 8)
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "scale": 0.01, **MICROSOFT}
    for pair in (slice(i, i + 2) for i in range(0, len(caches), 2)):
        normed = graph.node("SimplifiedLayerNormalization", x, graph.weights(64))
        inputs = projected(normed, 128), "", "", *caches[pair], *counts, *tables
        x, *caches[pair] = graph.node_with_outputs(3, "GroupQueryAttention", *inputs, **options)
    return model_file(graph.write(projected(x, 9), *caches)), graph.arrays[:-2]


def in_chunks(run, size, prompt, *caches):
    results = []
    for start in range(0, prompt.shape[1], size):
        end = min(start + size, prompt.shape[1])
        result, *caches = run(prompt[:, start:end], *caches, int32([end - 1]), int32(end))
        results.append(result)
    return np.concatenate(results, 1), *caches


@pytest.mark.parametrize("options", [{"threads": 2}, {"cpu": "generic"}], ids=str)
def test_a_decoder_gives_the_same_bits_however_its_prompt_is_split(model_file, options):
    path, inputs = decoder(model_file, layers=2)
    run = qd.compile(module := qd.load(path), **options)
    wanted = in_chunks(partial(qd.evaluate, module), 19, *inputs)
    for size in (1, 7, 19):
        for result, whole in zip(in_chunks(run, size, *inputs), wanted, strict=True):
            same_bits(result, whole)


def test_a_shared_cache_is_updated_in_place(model_file, monkeypatch):
    path, inputs = decoder(model_file)
    wanted, *grown = in_chunks(partial(qd.evaluate, qd.load(path)), 19, *inputs)
    run = qd.compile(qd.load(path, share_cache=True))
    caches = [np.full((1, 2, 25, 16), np.nan, float32) for _ in range(2)]
    same_bits(in_chunks(run, 7, inputs[0], *caches)[0], wanted)
    assert np.isnan(caches).all()
    with pytest.raises(qd.Error, match="out of range"):
        in_chunks(run, 7, inputs[0], *(x[:, :, :18] for x in caches))

    def in_place(x, *rest):
        return run(x, *rest, out=(np.empty((*x.shape[:2], 9), float32), *rest[:2]))

    same_bits(in_chunks(in_place, 19, inputs[0], *caches)[0], wanted)
    caches[0][:] = caches[1][:] = np.nan
    monkeypatch.setattr(Executable, "_allocate", None)  # So no result can be a copy.
    same_bits(in_chunks(in_place, 1, inputs[0], *caches)[0], wanted)
    same_bits(np.stack(caches)[..., :19, :], np.stack(grown))


def test_only_some_attention_can_share_its_cache(model_file):
    graph = Drawn()
    path = model_file(graph.write(graph.node("Relu", tokens(graph, 4))))
    with pytest.raises(qd.Error, match="only GroupQueryAttention"):
        qd.load(path, share_cache=True)


def test_similar_layers_share_their_kernels(model_file):
    def kernel_count(layers):
        lowered = qd.run_passes(qd.load(decoder(model_file, layers)[0]), "q-to-vector")
        return sum(op.name == "func.func" for op in lowered.ops)

    assert kernel_count(4) == kernel_count(3)
