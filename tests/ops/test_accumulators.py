"""Products with a modelled accumulator, against plain loops over Python's integers."""

import random
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from support.backends import check, same_bits
from support.board import check_on_board
from support.data import IS_SWEEP, random_codes
from support.machines import check_on

NETWORK = Path(__file__).parents[2] / "examples" / "network.mlir"
CPUS = ["host", "cortex-m4", "neoverse-n1", "x86-64", "cortex-m55"]
KINDS = [
    qd.Accumulator(16),
    qd.Accumulator(16, every=2, spill=2),
    qd.Accumulator(17, every=5),
    qd.Accumulator(15, every=None),
    qd.Accumulator(13, "wrap"),
    qd.Accumulator(15, "wrap", every=3, spill=6),
    qd.Accumulator(40),
]


def plain_loop(terms, bias, kind):
    half = 2 ** (kind.bits - 1)

    def fit(x):
        if kind.overflow == "wrap":
            return (x + half) % (2 * half) - half
        return min(max(x, -half), half - 1)

    if kind.every is None and kind.spill is None:
        return fit(bias + sum(terms))
    total, register = (bias, 0) if kind.spill else (0, fit(bias))
    for count, term in enumerate(terms, 1):
        register += term
        if count % (kind.every or kind.spill) == 0:
            register = fit(register)
        if kind.spill and count % kind.spill == 0:
            total, register = total + register, 0
    return total + fit(register)


def matmul_loop(x, w, bias, kind):
    def one(row, column, addend):
        return plain_loop([a * b for a, b in zip(row, column)], addend, kind)

    return [[one(row, *pair) for pair in zip(w.T.tolist(), bias.tolist())] for row in x.tolist()]


def conv_loop(padded, w, bias, kind, groups=1):
    outputs, height, width, inputs = w.shape
    result = np.zeros((padded.shape[0] - height + 1, padded.shape[1] - width + 1, outputs), int)
    for row, column, o in np.ndindex(result.shape):
        first = o // (outputs // groups) * inputs
        window = padded[row : row + height, column : column + width, first : first + inputs]
        terms = (window.astype(int) * w[o]).ravel().tolist()
        result[row, column, o] = plain_loop(terms, int(bias[o]), kind)
    return result[None]


def naive(module):
    return qd.run_passes(module, "q-to-vector{naive=true}")


@pytest.mark.parametrize("kind", KINDS, ids=qd.Accumulator.describe)
def test_a_matmul_equals_a_plain_loop(kind):
    x, w = random_codes(0, np.uint8, (5, 37)), random_codes(1, np.int8, (37, 19))
    bias = random_codes(2, np.int32, 19) >> 15
    module = qd.build(
        lambda x: q.apply("q.matmul", x, w, bias, accumulator=kind), qd.tensor(x.shape, "uint8")
    )
    wanted = np.int32(matmul_loop(x, w, bias, kind))
    assert (wanted != x.astype(int) @ w + bias).any() == (kind.bits < 32)
    check(qd.parse(qd.to_text(module)), [x], wanted)
    same_bits(qd.compile(naive(module))(x), wanted)


@pytest.mark.parametrize(
    ("kind", "dtype"), [(KINDS[1], np.int8), (qd.Accumulator(32), np.int16), (KINDS[6], np.int32)]
)
def test_run_time_weights_of_open_sizes(kind, dtype):
    module = qd.build(
        lambda x, w: q.apply("q.matmul", x, w, to="int64", accumulator=kind),
        *[qd.tensor([2, None, None], dtype)] * 2,
    )
    run = qd.compile(qd.run_passes(module, "qk-plan-arena"))
    for rows, depth, columns in [(3, 41, 21), (1, 0, 2), (2, 6, 1)]:
        x, w = random_codes(0, dtype, (2, rows, depth)), random_codes(1, dtype, (2, depth, columns))
        wanted = np.int64([matmul_loop(*pair, np.zeros(columns, int), kind) for pair in zip(x, w)])
        same_bits(run(x, w), wanted)
        same_bits(qd.evaluate(module, x, w), wanted)


@pytest.mark.parametrize(("groups", "outputs"), [(1, 5), (2, 6), (6, 18)])
@pytest.mark.parametrize("centered", [True, False])
def test_a_recipe_states_the_accumulator_of_a_convolution(groups, outputs, centered):
    kind = KINDS[0] if centered else KINDS[1]
    profile = qd.register_profile("sums", inherits="onnx")

    @profile.recipe("q.conv")
    def sums(op, x, w, bias, *, out):
        return op.accumulate(x, w, bias, accumulator=kind, centered=centered).to("int32")

    x = random_codes(0, np.uint8, (1, 4, 5, 6))
    w, bias = random_codes(1, np.int8, (outputs, 3, 3, 6 // groups)), np.arange(outputs) * 999
    w_zero = 0 if groups % 2 else -3
    weights, to = q.constant(w, qd.quantized("int8", 1, w_zero)), qd.quantized("int32", 1)
    module = qd.build(
        lambda x: q.conv(x, weights, bias, padding=[1] * 4, groups=groups, to=to, profile="sums"),
        qd.tensor(x.shape, qd.quantized("uint8", 1, 7)),
    )
    padded = np.pad(x[0].astype(int), [(1, 1), (1, 1), (0, 0)], constant_values=7)
    operands = padded - 7, w.astype(int) - w_zero, bias
    exact = conv_loop(*operands, KINDS[6], groups)
    if centered:
        wanted = conv_loop(*operands, kind, groups)
    else:
        modelled, whole = (conv_loop(padded, w, 0 * bias, k, groups) for k in (kind, KINDS[6]))
        wanted = exact + modelled - whole
    assert (wanted != exact).any()
    check(module, [x], np.int32(wanted))


def random_layer(seed):
    """A convolution of any geometry and widths, its input, and its sums by the plain loop."""
    rng = random.Random(seed)
    every = rng.choice([None, 1, 1, 2, 3, 8])
    spill = rng.choice([None, None, (every or 5) * rng.randint(1, 3)])
    bits = rng.choice([4, 12, 16, 16, 16, 20, 31, 32, 33])
    kind = qd.Accumulator(bits, rng.choice(["saturate", "saturate", "wrap"]), every, spill)
    groups, inputs, outputs = rng.choice([(1, 5, 3), (1, 2, 41), (3, 2, 5), (35, 1, 1), (4, 1, 2)])
    x_type, w_type = (rng.choice([np.int8, np.int8, np.uint8, np.int16]) for _ in range(2))
    x = random_codes(seed, x_type, (1, 3, rng.randint(3, 12), groups * inputs))
    window = rng.randint(1, 3), rng.randint(1, 3)
    w = random_codes(seed + 1, w_type, (groups * outputs, *window, inputs))
    bias = random_codes(seed + 2, np.int32, len(w)) >> rng.choice([1, 16, 24])
    options = {"groups": groups, "padding": [1] * 4, "accumulator": kind}
    module = qd.build(
        lambda x: q.apply("q.conv", x, w, bias, **options), qd.tensor(x.shape, x_type)
    )
    sums = conv_loop(np.pad(x[0], [(1, 1), (1, 1), (0, 0)]), w, bias, kind, groups)
    return module, x, sums.astype(np.int32)


@pytest.mark.parametrize("seed", range(120) if IS_SWEEP else [0, 1])
def test_random_layers_on_each_kind_of_cpu(seed):
    module, x, wanted = random_layer(seed)
    same_bits(qd.evaluate(module, x), wanted)
    if (cpu := CPUS[seed % len(CPUS)]).startswith("cortex-m"):
        check_on_board(module, cpu, [[x]], [[wanted]])
    else:
        check_on(cpu, module, [x], wanted)


def fully_connected(profile):
    w = random_codes(1, np.int8, (3, 40))
    weights, to = q.constant(w, qd.quantized("int8", 1)), qd.quantized("int8", 256)
    x = qd.tensor([4, 40], qd.quantized("int8", 1))
    return qd.build(lambda x: q.fully_connected(x, weights, to=to, profile=profile), x), w


def test_every_profile_takes_an_accumulator_by_name():
    module, w = fully_connected("xnnpack(accumulator_bits=15, every=4)")
    x = random_codes(0, np.int8, (4, 40))
    sums = matmul_loop(x, w.T, np.zeros(3, int), qd.Accumulator(15, every=4))
    check(qd.parse(qd.to_text(module)), [x], np.rint(np.array(sums) / 256).astype(np.int8))


def test_a_network_compiles_to_what_the_evaluator_gives():
    """Rewrites that move a constant into the bias hold only for exact sums."""
    exact, narrow = (qd.load(NETWORK, profile=p) for p in ("litert", "litert(accumulator_bits=15)"))
    run = qd.compile(narrow)
    x = random_codes(0, run.inputs[0].dtype, run.inputs[0].shape)
    same_bits(run(x), qd.evaluate(narrow, x))
    assert (run(x) != qd.evaluate(exact, x)).any()


def test_a_proof_does_not_move_the_bias_out_of_the_register():
    def product(x, *bias):
        return q.apply("q.matmul", x, np.int8([[100]]), *bias, accumulator=qd.Accumulator(8))

    x, bias = qd.tensor([1, 1], "int8"), np.int32([5])
    inside, outside = (
        qd.build(lambda x: product(x, bias), x),
        qd.build(lambda x: product(x) + bias, x),
    )
    assert qd.equivalent(inside, outside).verdict == "refuted"


@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_no_file_gets_an_exact_sum_in_its_place_without_a_word(tmp_path, suffix):
    module, _ = fully_connected("litert(accumulator_bits=12)")
    with pytest.warns(UserWarning, match="may give other bits"):
        qd.save(module, tmp_path / f"model{suffix}")
    with pytest.raises(qd.Error, match="no accumulator that overflows"):
        qd.run_passes(module, "q-to-tosa")
    x = qd.tensor([2, 2], "int8")
    plain = qd.build(lambda x: q.apply("q.matmul", x, x, accumulator=KINDS[0]), x)
    with pytest.raises(qd.Error, match="no accumulator that overflows"):
        qd.save(plain, tmp_path / f"plain{suffix}")


@pytest.mark.parametrize(
    ("types", "accumulator", "message"),
    [
        ("i8 i32", "<bits = 64>", "`bits` is from 2 to 63, not 64"),
        ("i8 i32", "<every = 2>", "`bits` is from 2 to 63, not None"),
        ("i8 i32", "<bits = 8, overflow = stick>", "unknown overflow 'stick'"),
        ("i8 i32", "<bits = 8, every = 2, spill = 3>", "must be a multiple"),
        ("i8 i32", "<bits = 8, each = 2>", "unknown key 'each'"),
        ("f32 f32", "<bits = 8>", "is for plain integers"),
    ],
)
def test_a_wrong_accumulator_is_refused(types, accumulator, message):
    x, y = (f"tensor<2x2x{element}>" for element in types.split())
    with pytest.raises(qd.Error, match=message):
        qd.parse(f"""func.func @main(%x: {x}) -> {y} {{
          %y = q.matmul %x, %x {{accumulator = #q.accumulator{accumulator}}} : ({x}, {x}) -> {y}
          func.return %y : {y}
        }}""")
