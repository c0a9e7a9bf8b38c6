"""What Cortex-M code is made of, and the memory that it takes."""

import itertools
import re

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.lowering.aot.build import build
from qdialect.lowering.llvm.codegen import to_assembly
from qdialect.lowering.targets import find_target
from support.board import check_on_board
from support.data import random_codes

CODES = qd.quantized("int8", 0.05, -128)
MICRO = {"profile": "tflite-micro"}


def conv(x, channels, window=1, *, bits=8, groups=1):
    shape = (channels, window, window, x.shape[-1] // groups)
    scales = np.linspace(1, 2, channels) / np.sqrt(np.prod(shape[1:])) / 2**bits
    codes = random_codes(channels, "int8", shape) >> (8 - bits)
    weights = q.constant(codes, qd.quantized("int8", scales, axis=0))
    return q.conv(x, weights, padding=[window // 2] * 4, groups=groups, to=CODES, **MICRO)


def separable(x):
    for _ in range(3):
        x = conv(conv(x, 16), 16, 3, groups=16)
    return q.max_pool(x, [24, 4], **MICRO)


def footprint(module, cpu, **options):
    return build(module.clone(), find_target(cpu), **options).footprint


def one_call(module_input):
    return [[random_codes(0, "int8", module_input.get_shape())]]


@pytest.mark.parametrize(
    ("cpu", "present", "absent"),
    [
        ("cortex-m4", "smlad sxtb16 smmulr ssat", "vldrb.u8"),
        ("cortex-m33+nodsp", "mla", "smlad"),
        ("cortex-m55", "vmlava.s8 vqrdmulh.s32 vrshl.s32 vqmovnb.s16", "smlad"),
        ("cortex-m55+nofp", "vmlava.s8", "smlad"),
        ("cortex-m55+nomve", "smlad", "vmlava.s8"),
    ],
)
def test_the_instructions_of_each_extension(cpu, present, absent):
    module = qd.build(lambda x: conv(x, 8), qd.tensor([1, 2, 4, 32], CODES))
    words = set(to_assembly(module, find_target(cpu)).split())
    assert set(present.split()) <= words
    assert absent not in words


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4", "cortex-m55", "generic-rv32"])
@pytest.mark.parametrize("bits", [4, 8])
def test_weights_keep_their_width(cpu, bits):
    """Each channel also has a bias, a multiplier and a shift of one byte."""
    module = qd.build(lambda x: conv(x, 34, bits=bits), qd.tensor([1, 1, 5, 256], CODES))
    assert footprint(module, cpu).constants <= 34 * (256 * bits // 8 + 9) + 100


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m55"])
def test_requant_at_ties_and_at_the_ends_of_its_ranges(cpu):
    """Every pair of a multiplier and a shift is one channel."""
    pairs = itertools.product([0, 2**30, 2**30 + 1, 2**31 - 1], [31, 32, 33, 39, 62, 63])
    multipliers, shifts = map(list, zip(*pairs))
    sums = np.int32([*range(-520, 520), 2**31 - 1, -(2**31), 2**30, -(2**30), 2**29 + 1])
    x = np.repeat(sums[:, None], len(shifts), axis=1)

    def main(x):
        small, options = q.clamp(x, -(2**20), 2**20), {"axis": 1, "rounding": "double"}
        return (
            q.requant(x, multipliers, shifts, zero_point=3, to="int32", **options),
            q.requant(small, multipliers, shifts, zero_point=-128, to="int8", **options),
            q.requant(small, multipliers, [s - 7 for s in shifts], to="int16", **options),
            q.requant(small, multipliers, [s + 9 for s in shifts], to="int8", **options),
            q.requant(x, 1234567891, 31, rounding="half_up", to="int32"),
        )

    check_on_board(qd.build(main, qd.tensor(x.shape, "int32")), cpu, [[x]])


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55+nofp"])
def test_a_chain_of_layers_takes_the_room_of_about_one(cpu):
    module = qd.build(separable, given := qd.tensor([1, 24, 4, 16], CODES))
    built, run = check_on_board(module, cpu, one_call(given), io_in_arena=True)
    padded = 26 * 5 * 16
    assert built.footprint.arena < 1.3 * padded
    assert built.footprint.ports == 0
    assert built.footprint.stack - 16 <= run.stack_bytes


@pytest.mark.parametrize("shape", [(3, 4, 18), (9, 17, 5), (6, 20, 20)])
def test_a_transposition_does_not_write_over_what_it_has_yet_to_read(shape):
    def between_temporaries(x):
        turned = q.transpose(q.concatenate([x, x + 1]), [0, 2, 1])
        return q.reduce_sum(q.reshape(turned, [-1, 2]), 1, to="int32")

    given = qd.tensor(shape, "int8")
    check_on_board(qd.build(between_temporaries, given), "cortex-m55", one_call(given))


def test_weights_are_packed_at_run_time_beside_their_source():
    given = qd.tensor([2, 9, 18], "int8")
    module = qd.build(lambda x: q.matmul(x, q.transpose(x, [0, 2, 1])), given)
    check_on_board(module, "cortex-m55", one_call(given))


def test_a_planned_arena_parses_back_and_is_checked():
    module = qd.build(separable, given := qd.tensor([1, 24, 4, 16], CODES))
    planned = qd.run_passes(module.clone(), "qk-plan-arena{cpu=cortex-m4 ports=true}")
    text = qd.to_text(planned)
    expected = [[qd.evaluate(module, *one_call(given)[0])]]
    check_on_board(qd.parse(text), "cortex-m4", one_call(given), expected)
    piled = qd.parse(re.sub(r"offset = \d+ : i64", "offset = 160 : i64", text))
    with pytest.raises(qd.Error, match="this buffer overlaps"):
        build(piled, find_target("cortex-m4"))


def test_least_size_is_smaller_and_slower():
    module = qd.build(lambda x: conv(x, 16, 3), given := qd.tensor([1, 4, 8, 32], CODES))
    (quick, quick_run), (small, small_run) = (
        check_on_board(module, cpu, one_call(given)) for cpu in ("cortex-m4", "cortex-m4+size")
    )
    assert small.footprint.code < 0.7 * quick.footprint.code
    assert small_run.instructions > quick_run.instructions


@pytest.mark.filterwarnings("ignore:.*C compiler's runtime")
def test_floats_run_with_the_fpu_switched_off():
    module = qd.build(lambda x: x * x + 1, qd.tensor([9], "float32"))
    calls = [[np.linspace(-3, 3, 9, dtype=np.float32)]]
    assert check_on_board(module, "cortex-m4+nofp", calls)[0].footprint.calls_runtime
    assert not check_on_board(module, "cortex-m4", calls)[0].footprint.calls_runtime


def test_helium_keeps_subnormal_floats():
    module = qd.build(lambda x: x * 0.5, qd.tensor([16], "float32"))
    check_on_board(module, "cortex-m55", [[np.full(16, 1e-40, np.float32)]])


def test_a_requant_takes_any_shift_at_run_time():
    def main(x, shift):
        return q.requant(x, q.constant(np.int32(2**30 + 5)), shift, rounding="double", to="int32")

    calls = [[random_codes(0, "int32", [70]), np.arange(-3, 67, dtype=np.int32)]]
    check_on_board(qd.build(main, *[qd.tensor([70], "int32")] * 2), "cortex-m55", calls)


def test_a_failed_call_comes_before_any_change_of_state():
    def main(indices, total):
        following = total + 1
        return q.gather(following, indices), following

    module = qd.build(main, qd.tensor([2], "int32"), state=[np.zeros(4, np.int32)])
    text = qd.to_text(qd.run_passes(module, "q-to-kernels{cpu=cortex-m4}"))
    assert text.index("qk.gather") < text.rindex("qk.copy")


@pytest.mark.parametrize(
    ("cpu", "triple", "message"),
    [
        ("cortex-m4+fast", "", "unknown CPU modifier 'fast'"),
        ("generic-rv32+nofp", "", "unknown CPU modifier 'nofp'; choose size"),
        ("host+size", "", "is for Cortex-M and RV32"),
        ("cortex-m4+nofp", "thumbv7em-none-eabihf", "hard-float ABI needs"),
    ],
)
def test_bad_modifiers(cpu, triple, message):
    with pytest.raises(qd.Error, match=message):
        find_target(cpu, triple)
