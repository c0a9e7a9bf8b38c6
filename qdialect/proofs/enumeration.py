"""Proofs that try every input: in the evaluator if they are few, and otherwise in compiled code."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from qdialect import q
from qdialect.builder import Tensor, constant
from qdialect.ir import dtypes, program, types
from qdialect.ir.dtypes import U32, U64, Array, DType
from qdialect.lowering import progress
from qdialect.passes.fuse import FusePass
from qdialect.proofs.claims import Claim, Clock, Proof, Witness

_METHOD = "trying all inputs"
_CHUNK = 1 << 16
"""Points at a time: few enough to stay in the cache."""
_MAX_EVALUATED = 1 << 22
_MAX_COMPILED_CHANNELS = 16


def evaluate_every_input(claim: Claim, clock: Clock) -> Proof | Witness | None:
    if (total := claim.combinations * claim.channels) > _MAX_EVALUATED:
        return None
    for start in range(0, total, _CHUNK):
        points = np.arange(start, min(start + _CHUNK, total))
        channels, *offsets = np.unravel_index(points, (claim.channels, *claim.sizes))
        ranks = [offset.astype(U64) + first for offset, (first, _) in zip(offsets, claim.bounds)]
        if witness := claim.witness(ranks, channels):
            return witness
    return Proof(_METHOD, claim.describe_all())


def fits_compiled_code(claim: Claim) -> bool:
    return sum(_widths(claim)) <= 32 and claim.channels <= _MAX_COMPILED_CHANNELS


def run_every_input(claim: Claim, clock: Clock) -> Proof | Witness | None:
    """Counts through a 32-bit word, in which each variable has a field of bits."""
    from qdialect.lowering.jit import CompiledFunction

    if not fits_compiled_code(claim):
        return None
    total, differs = 1 << sum(_widths(claim)), np.empty(_CHUNK, bool)
    for channel in range(claim.channels):
        run = CompiledFunction(_comparison(claim, channel), 1, "host", None)
        words = np.arange(_CHUNK, dtype=U32)
        with progress.shown():
            for start in range(0, total, _CHUNK):
                if not clock.left:
                    return None
                progress.draw("proving", (channel + start / total) / claim.channels)
                # Two NaNs may have other bits, so the evaluator has the last word.
                if run(words, out=differs).any():
                    suspects = words[differs].astype(U64)
                    channels = np.full(len(suspects), channel)
                    if witness := claim.witness(_ranks(claim, suspects), channels):
                        return witness
                words += _CHUNK
    return Proof(_METHOD, f"{claim.describe_all()}, in compiled code")


def _widths(claim: Claim) -> list[int]:
    return [(size - 1).bit_length() for size in claim.sizes]


def _fields(claim: Claim) -> Sequence[tuple[int, int, int]]:
    """For each variable: the lowest bit of its field, the field's mask, and its last offset."""
    widths = _widths(claim)
    masks = ((1 << width) - 1 for width in widths)
    return list(zip(accumulate(widths, initial=0), masks, (size - 1 for size in claim.sizes)))


def _ranks(claim: Claim, words: Array) -> list[Array]:
    return [
        np.minimum((words >> shift) & mask, last) + first
        for (shift, mask, last), (first, _) in zip(_fields(claim), claim.bounds)
    ]


def _comparison(claim: Claim, channel: int) -> ModuleOp:
    """A program that says for each word whether the bits of the two sides differ."""
    from qdialect.lowering.plan.prepare_products import PREPARED

    def compare(word: Tensor) -> Tensor:
        values = {n: constant(a.reshape(())) for n, a in claim.constants_in([channel]).items()}
        for node, (shift, mask, last), bounds in zip(claim.variables, _fields(claim), claim.bounds):
            offset = q.min((word >> min(shift, 31)) & mask, last)
            values[node] = _from_rank(offset, bounds[0], node.dtype)
        for node in claim.steps:
            assert node.op is not None
            values[node] = node.op.like(*(values[x] for x in node.operands), to=node.dtype)
        left, right = (_as_integer(values[side]) for side in (claim.left, claim.right))
        return q.compare(left, "ne", right)

    module = program.build(compare, types.tensor([_CHUNK], U32))
    FusePass().apply(Context(), module)
    # The mark keeps the compiler's own rewrites away, as the proof may be about them.
    program.entry_function(module).attributes[PREPARED] = UnitAttr()
    return module


def _from_rank(offset: Tensor, first: int, dtype: DType) -> Tensor:
    """The value whose rank is `first + offset`."""
    if dtype not in dtypes.ANY_FLOATS:
        word = U64 if dtypes.bits(dtype) > 32 else U32
        least = (first + dtypes.limits(dtype)[0]) % (1 << dtypes.bits(word))
        return (offset.to(word) + least).to(dtype)
    width = dtypes.bits(dtype)
    sign = 1 << (width - 1)
    bits = q.select(offset >= sign, offset ^ sign, (2 * sign - 1) - offset)
    return q.bitcast(bits.to(dtypes.integer(width, signed=False)), dtype)


def _as_integer(x: Tensor) -> Tensor:
    if x.dtype in dtypes.ANY_FLOATS:
        return q.bitcast(x, dtypes.integer(dtypes.bits(x.dtype)))
    return x.to(dtypes.U8) if x.dtype == dtypes.BOOL else x
