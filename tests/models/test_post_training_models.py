"""Post-training quantization of real float models."""

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir import program, signature
from qdialect.ir.locations import node_of
from qdialect.ops.products import ProductOp
from support import resnet
from support.data import IS_SWEEP, data_path

pytestmark = pytest.mark.filterwarnings("error:.*stays in float")


def snr(wanted, got):
    return 10 * np.log10(np.sum(np.square(wanted)) / np.sum(np.square(np.subtract(wanted, got))))


@pytest.mark.sampled(0)
def test_resnet18_has_no_more_noise_than_onnx_runtimes_quantizer_gives():
    photos, original = resnet.photos()[:, None], resnet.resnet18()
    module = qd.quantize(original, calibration=[(x,) for x in photos[::2]])
    assert all(op.is_quantized for op in module.walk() if isinstance(op, ProductOp))
    wanted, got = ([qd.evaluate(m, x) for x in photos[1::2]] for m in (original, module))
    # ONNX Runtime 1.32's quantize_static, per channel, on the same photos.
    assert snr(wanted, got) >= 31.8


@pytest.mark.skipif(not IS_SWEEP, reason="it quantizes a large model twice")
def test_gptq_gains_on_resnet18_with_4_bit_weights():
    photos, original = resnet.photos()[:, None], resnet.resnet18()
    wanted = [qd.evaluate(original, x) for x in photos[1::2]]

    def ratio(**options):
        module = qd.quantize(original, [(x,) for x in photos[::2]], weight_bits=4, **options)
        return snr(wanted, [*map(qd.compile(module), photos[1::2])])

    nearest, compensated = ratio(), ratio(weight_rounding="gptq", correct_bias=True)
    print(f"nearest {nearest:.1f} dB, GPTQ and bias correction {compensated:.1f} dB")
    assert compensated >= nearest + 3


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["ad01_fp32", "pretrainedResnet", "vww_96_float"])
def test_float_tflite_models_quantize_and_run(name):
    original = qd.load(data_path(f"models/{name}.tflite"))
    (info,) = signature.inputs_of(program.entry_function(original))
    if len(info.shape) == 4:
        places = np.linspace(0, 223, info.shape[1]).astype(int)
        pixels = np.load(data_path("models/photos_224.npy"))[:, None, places][:, :, :, places]
        inputs = (pixels / (255 if name.startswith("vww") else 1)).astype(np.float32)
    else:
        inputs = np.random.default_rng(0).normal(-20, 5, (12, *info.shape)).astype(np.float32)
    module = qd.quantize(original, [(x,) for x in inputs[::2]])
    assert all(op.is_quantized for op in module.walk() if isinstance(op, ProductOp))
    run = qd.compile(module)
    got = [run(x) for x in inputs[1::2]]
    np.testing.assert_array_equal(got[0], qd.evaluate(module, inputs[1]))
    assert snr([qd.evaluate(original, x) for x in inputs[1::2]], got) > 18


def test_a_node_stays_in_float_by_operator_output_or_index():
    original = qd.load(data_path("models/ad01_fp32.tflite"))
    node = node_of(next(op for op in original.walk() if isinstance(op, ProductOp)))
    for selector, count in ((node.position, 1), (node.output, 1), (node.operator, 10)):
        module = qd.quantize(original, [np.ones((1, 640), np.float32)], keep_float=[selector])
        assert (
            sum(isinstance(op, ProductOp) and not op.is_quantized for op in module.walk()) == count
        )
