"""Temporaries take little more room than the tensors that are alive at once."""

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from qdialect.lowering.targets import find_target
from qdialect.lowering.to_vector import to_vector
from support.backends import same_bits
from support.emulation import X86_TRIPLE
from support.products import codes_of, conv_sums


def arena_bytes(module, cpu):
    target = find_target(cpu, X86_TRIPLE)
    [lowered] = to_vector(module.clone(), target)
    return lowered.interface.arena_bytes - lowered.scratch_bytes


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("padding", [[1, 1, 1, 1], [0, 2, 3, 0], [3, 1, 1, 4], [2, 5, 2, 5]])
def test_rows_and_images_share_their_borders(padding, threads):
    x, weights = codes_of(0, (3, 5, 2, 7), dtypes.I8), codes_of(1, (9, 3, 3, 7), dtypes.I8)
    options = {"strides": [1, 1], "dilations": [1, 1], "padding": padding}
    module = qd.build(lambda x: q.conv(x, weights, **options), qd.tensor(x.shape, "int8"))
    expected = conv_sums(x.astype(int), weights, groups=1, **options)
    same_bits(qd.compile(module, threads=threads)(x), expected.astype(np.int32))


def test_a_shared_border_takes_room_once():
    weights = codes_of(0, (64, 3, 3, 1), dtypes.I8)
    module = qd.build(
        lambda x: q.conv(x, weights, padding=[1, 1, 1, 1], groups=64),
        qd.tensor([1, 30, 4, 64], "int8"),
    )
    assert arena_bytes(module, "haswell") < 33 * 5 * 64


@pytest.mark.parametrize("cpu", ["haswell", "cascadelake"])
def test_a_flattened_activation_is_stored_once(cpu):
    """VNNI wants unsigned bytes, which the producer stores even through a reshape."""
    first, second = codes_of(0, (4, 64), dtypes.I8), codes_of(1, (4096, 4), dtypes.I8)

    def main(x):
        codes = q.requant(x @ first, 1, 9, to="int8")
        return q.reshape(codes, [1, 4096]) @ second

    assert arena_bytes(qd.build(main, qd.tensor([64, 4], "int8")), cpu) < 1.25 * 4096


def test_a_stated_offset_is_checked_with_unequal_open_sizes():
    weights, rows = np.ones((8, 8), np.float32), qd.tensor([None, 8], "float32")

    def two_chains(a, b):
        hidden = [q.matmul(x, weights) for x in (a, b)]
        return [q.matmul(x, 2 * weights) for x in hidden]

    text = qd.to_text(qd.run_passes(qd.build(two_chains, rows, rows), "qk-plan-arena"))
    assert 'offset = "32 * s0"' in text
    with pytest.raises(qd.Error, match="this buffer overlaps"):
        qd.compile(qd.parse(text.replace('offset = "32 * s0"', 'offset = "32 * s1"')))
