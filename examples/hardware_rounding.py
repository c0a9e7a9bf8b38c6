"""An accelerator with 16-bit multipliers and jamming, as a profile, and its effect on a model.

python examples/hardware_rounding.py [MODEL]
qrun examples/network.mlir --load examples/hardware_rounding.py --profile npu16 --check
"""

import sys
from pathlib import Path

import numpy as np

import qdialect as qd
from qdialect.profiles.fixed_point import multiplier_and_shift

NETWORK = Path(__file__).with_name("network.mlir")


@qd.register_rounding
def jam(product, shift):
    """Truncates, and sets the last bit if any was lost. It needs no adder."""
    return (product >> shift) | ((product & ((1 << shift) - 1)) > 0)


NPU16 = qd.register_profile("npu16", inherits="litert")


@NPU16.recipe("q.conv", "q.matmul", "q.fully_connected")
def product(op, x, w, bias=None, *, out):
    x_scale, w_scale, out_scale = (
        s.to("float64") for s in (x.scale, op.channel_scales(w), out.scale)
    )
    multiplier, shift = multiplier_and_shift(x_scale * w_scale / out_scale)
    # The top 16 of the multiplier's 31 bits.
    return out.requant(op.accumulate(x, w, bias), multiplier >> 15, shift - 15, "jam")


def main(model=NETWORK):
    reference, hardware = (qd.compile(qd.load(model, profile=p)) for p in ("litert", "npu16"))
    [info], generator = reference.inputs, np.random.default_rng(0)
    inputs = generator.integers(-128, 128, (200, *info.shape)).astype(info.dtype)
    wanted, got = (
        np.stack([run(x) for x in inputs]).astype(float) for run in (reference, hardware)
    )
    print(f"outputs that differ: {np.mean(got != wanted):.1%}")
    print(f"largest difference: {np.abs(got - wanted).max():g} steps")
    print(f"same top class: {np.mean(got.argmax(-1) == wanted.argmax(-1)):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
