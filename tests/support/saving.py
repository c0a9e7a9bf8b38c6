"""Small programs to export, and ONNX Runtime as a user runs a saved file."""

import numpy as np
import onnx

import qdialect as qd
from qdialect import q
from qdialect.api import configure
from qdialect.ir import program, signature
from support.data import random_codes
from support.runtimes import litert_interpreter, require_x86

A, B, Y = (qd.quantized("int8", scale, zero) for scale, zero in ((0.1, 3), (0.07, -20), (0.2, -7)))
U, V = qd.quantized("uint8", 0.05, 131), qd.quantized("uint8", 0.3, 90)
S = qd.quantized("int16", 0.001)
PROBABILITY = qd.quantized("int8", 1 / 256, -128)

IMAGE = (2, 7, 8, 4)
SLIDING = {"strides": [2, 3], "padding": [1, 0, 1, 2]}


def weights(shape, dtype="int8", axis=0):
    grid = qd.quantized(dtype, np.linspace(0.001, 0.004, shape[axis]), axis=axis)
    return q.constant(
        random_codes(1, dtype, shape), qd.quantized(dtype, 0.002, 120) if dtype == "uint8" else grid
    )


def bias(count, dtype="int32"):
    return (random_codes(2, "int16", count) // 8).astype(dtype)


def conv(x, shape, dtype="int8", sums="int32", **options):
    return q.conv(x, weights(shape, dtype), bias(shape[0], sums), to=x.element, **options)


LAYERS = {
    "conv": (lambda x: conv(x, (5, 3, 3, 4), dilations=[1, 2], **SLIDING), IMAGE, A),
    "conv that skips a row": (lambda x: conv(x, (5, 1, 1, 4), strides=[4, 2]), IMAGE, A),
    "conv and relu6": (lambda x: q.clamp(conv(x, (5, 3, 3, 4), padding=[1] * 4), 0, 6), IMAGE, A),
    "uint8 conv": (lambda x: conv(x, (5, 3, 3, 4), "uint8", **SLIDING), IMAGE, U),
    "uint8 conv, int8 weights": (lambda x: conv(x, (5, 3, 3, 4)), IMAGE, U),
    "int16 conv": (lambda x: conv(x, (5, 3, 3, 4), sums="int64", **SLIDING), IMAGE, S),
    "int16 conv, int32 bias": (lambda x: conv(x, (5, 3, 3, 4)), IMAGE, S),
    "int16 conv of one axis": (lambda x: conv(x, (5, 3, 4), sums="int64"), (2, 9, 4), S),
    "conv of one axis": (lambda x: conv(x, (5, 3, 4), padding=[2, 0]), (2, 9, 4), A),
    "conv of three axes": (lambda x: conv(x, (3, 2, 2, 2, 2)), (1, 3, 4, 3, 2), A),
    "depthwise": (lambda x: conv(x, (8, 3, 3, 1), groups=4, **SLIDING), IMAGE, A),
    "groups": (lambda x: conv(x, (6, 3, 3, 2), groups=2), IMAGE, A),
    "dense": (lambda x: q.fully_connected(x, weights((5, 4)), to=Y), IMAGE, A),
    "matmul": (lambda a, b: q.matmul(a, b, to=Y), (2, 3, 5), A, (2, 1, 5, 4), B),
    "matmul with a bias": (lambda x: q.matmul(x, weights((4, 5), axis=1), bias(5), to=Y), IMAGE, A),
    "add": (lambda a, b: q.add(a, b, to=Y), IMAGE, A, (4,), B),
    "uint8 sub": (lambda a, b: q.sub(a, b, to=V), IMAGE, U, IMAGE, V),
    "int16 add": (q.add, IMAGE, S, IMAGE, S),
    "mul": (lambda a, b: q.mul(a, b, to=Y), IMAGE, A, (8, 1), B),
    "max": (q.max, IMAGE, A, IMAGE, A),
    "requantize": (lambda x: q.quantize(x, U), IMAGE, A),
    "two requantizes": (
        lambda x: abs(q.quantize(q.quantize(conv(x, (5, 1, 1, 4)), Y), B)),
        IMAGE,
        A,
    ),
    "clamp": (lambda x: q.clamp(x, -0.52, 2.33), IMAGE, U),
    "narrow range": (
        lambda x: q.add(x, x, to=qd.quantized("int8", 0.1, limits=(-99, 99))),
        IMAGE,
        A,
    ),
    "sigmoid": (lambda x: q.sigmoid(x, to=PROBABILITY), IMAGE, A),
    "int16 tanh": (lambda x: q.tanh(x, to=qd.quantized("int16", 2**-15)), IMAGE, S),
    "hard swish": (lambda x: q.hard_swish(x, to=Y), IMAGE, A),
    "leaky relu": (lambda x: q.leaky_relu(x, 0.25, to=B), IMAGE, A),
    "softmax": (lambda x: q.softmax(x, to=PROBABILITY), (9, 11), A),
    "long softmax": (
        lambda x: q.softmax(x, 0, to=PROBABILITY),
        (300, 2),
        qd.quantized("int8", 0.01),
    ),
    "max pool": (lambda x: q.max_pool(x, [3, 3], **SLIDING), IMAGE, U),
    "dilated max pool": (lambda x: q.max_pool(x, [2, 2], dilations=[2, 3]), IMAGE, A),
    "average pool": (
        lambda x: q.average_pool(conv(x, (5, 1, 1, 4)), [2, 3], padding=[0, 1, 1, 1]),
        IMAGE,
        A,
    ),
    "uint8 average pool": (lambda x: q.average_pool(x, [2, 2]), IMAGE, U),
    "mean": (lambda x: q.mean(x, [1, 2], to=B), IMAGE, A),
    "mean of one axis": (lambda x: q.mean(x, 1, to=B), IMAGE, A),
    "resize": (
        lambda x: q.apply("q.resize_bilinear", x, size=[9, 5], alignment="half_pixel"),
        IMAGE,
        A,
    ),
    "argmax": (lambda x: q.argmax(x, 1, to="int32"), IMAGE, U),
    "slice": (lambda x: x[1:, ::2, 6:1:-2, ::-1], IMAGE, U),
    "pad": (lambda x: q.pad(q.transpose(x), [0, 1, 2, 0], [1, 0, 0, 0]), IMAGE, U),
    "join": (lambda a, b: q.concatenate([a, q.broadcast(b, IMAGE)], 2), IMAGE, A, (4,), A),
    "gather": (lambda x: q.gather(x, np.int32([[2, 0], [1, 1]]), axis=2), IMAGE, A),
    "codes": (lambda x: q.storage_cast(conv(x, (5, 1, 1, 4))).to("int32") * 3, IMAGE, A),
    "scalar": (lambda x: q.reduce_min(x), IMAGE, "int8"),
}
"""A function, and then the shape and the element type of each input."""


def with_profile(module, profile):
    configure(module, profile=profile, shapes=None)
    return module


def layer(name, profile):
    """The program under `profile`, and inputs for it."""
    function, *sides = LAYERS[name]
    module = qd.build(function, *map(qd.tensor, sides[::2], sides[1::2]))
    infos = signature.inputs_of(program.entry_function(module))
    inputs = [random_codes(i, x.dtype, x.shape) for i, x in enumerate(infos)]
    return with_profile(module, profile), inputs


def run_saved_onnx(path, inputs):
    """The results, and the operators that ran. Only the option for exact sums is not a default."""
    import onnxruntime

    require_x86("ONNX Runtime rounds differently on other CPUs than x86-64 with FMA", "fma")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.optimized_model_filepath = optimized = f"{path}.optimized.onnx"
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    results = session.run(
        None, {x.name: a for x, a in zip(session.get_inputs(), inputs, strict=True)}
    )
    return results, [node.op_type for node in onnx.load(optimized).graph.node]


def run_saved(path, inputs):
    """One result as an array, or several as a tuple. LiteRT resizes for the inputs."""
    if path.suffix == ".onnx":
        results = run_saved_onnx(path, inputs)[0]
        return results[0] if len(results) == 1 else tuple(results)
    interpreter = litert_interpreter(path.read_bytes())
    runner = interpreter.get_signature_runner()
    names = [details["name"] for details in interpreter.get_input_details()]
    found = runner(**dict(zip(names, inputs, strict=True)))
    results = [found[details["name"]] for details in interpreter.get_output_details()]
    return results[0] if len(results) == 1 else tuple(results)
