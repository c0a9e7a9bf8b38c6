"""Whole networks: their speed, the cost of starting one, and the memory for its activations."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import peers
import release
from harness import (
    CASES,
    DATA,
    Case,
    Row,
    Skipped,
    Work,
    best_times,
    bound,
    duration,
    multiple,
    race,
    raced,
    size,
    summary,
)

import qdialect as qd
from qdialect.ir import program
from qdialect.ir.types import dtype_of, shape_of
from qdialect.lowering.targets import find_target
from qdialect.lowering.to_vector import to_vector
from support.runtimes import litert_interpreter, run_litert
from support.tosa import archive, imported

if not (DATA / "models").is_dir():
    raise Skipped("set QDIALECT_TEST_DATA to the folder of models/ and goldens/")

SMALL_RESNET, MOBILENET = "small ResNet int8", "MobileNet v2 int8"
# LiteRT refuses person_detect, and hello_world and simple_add would time only the call.
NETWORKS = {
    "anomaly detection int8": "ad01_int8",
    "keyword spotting int8": "kws_ref_model",
    "micro speech int8": "micro_speech_quantized",
    "visual wake words int8": "vww_96_int8",
    SMALL_RESNET: "pretrainedResnet_quant",
    "MobileNet v1 0.25 uint8": "mobilenet_v1_0.25_128_quant",
    "MobileNet v2 uint8": "mobilenet_v2_1.0_224_quant",
    MOBILENET: "tf2_mobilenet_v2_1.0_224_ptq",
}
# Segmentation, pose, detection and streaming audio. The last two keep state between calls.
ZOO = {
    "DeepLab v3 uint8": "deeplabv3_quant",
    "MoveNet int8": "movenet_lightning_ptq",
    "SSD MobileNet v1 uint8": "ssd_mobilenet_v1_quant",
    "DTLN int8": "dtln_int8",
    "wake word int8": "wake_word_v2",
}
BATCH = 10
PROCESSES = 3


def path_of(name):
    return DATA / (f"zoo/{ZOO[name]}.tflite" if name in ZOO else f"models/{NETWORKS[name]}.tflite")


def photos():
    return np.load(DATA / "models" / "photos_224.npy")


def samples(name, count):
    """Inputs and the reference kernels' results. Photos keep a classifier's scores from being 0."""
    model = path_of(name).read_bytes()
    (details,) = litert_interpreter(model).get_input_details()
    shape, dtype = [count, *details["shape"][1:]], np.dtype(details["dtype"])
    if len(shape) == 4 and shape[3] == 3:
        rows, columns = (np.linspace(0, 223, n, dtype=int) for n in shape[1:3])
        pixels = photos()[:count, rows][:, :, columns].astype(int)
    else:
        pixels = np.random.default_rng(0).integers(0, 256, shape)
    batch = np.ascontiguousarray(pixels + np.iinfo(dtype).min, dtype)
    results = [run_litert(model, [x[None]]) for x in batch]
    return batch, results[0] if count == 1 else np.concatenate(results)


def network(name, cpu="host", threads=1, count=1):
    x, expected = samples(name, count)
    module = qd.load(path_of(name), shapes=[x.shape])
    others = {"XNNPACK": peers.xnnpack(path_of(name).read_bytes(), [x[:1]], threads)}
    return Work(module, [x], others if count == 1 else {}, cpu, threads, expected)


# Several rows measure the same compiled function.
plain = cache(network)


def beside_release(rounds, _):
    ratios = {}
    for name in NETWORKS:
        work = plain(name)
        earlier = {"0.1": release.peer(path_of(name), work.inputs)}
        ratios[name] = raced(name, replace(work, peers=earlier), rounds, None).ratio
    each = "; ".join(f"{name} {multiple(ratio)}" for name, ratio in ratios.items())
    mean = statistics.geometric_mean(ratios.values())
    return Row("the same networks against release 0.1", peers=each, ratio=mean, target=1.2)


def resnet18():
    path = DATA / "models" / "resnet18_qop_u8.onnx"
    normalized = (photos()[:1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = np.ascontiguousarray(normalized.transpose(0, 3, 1, 2), np.float32)
    # A recording, since ONNX Runtime gives other bits on a CPU without VNNI.
    with np.load(DATA / "goldens" / "resnet18_onnxruntime.npz") as recorded:
        expected = recorded["qop_u8"][:1]
    others = {"ONNX Runtime": peers.onnxruntime(path.read_bytes(), [x])}
    module = qd.load(path, profile="onnxruntime", shapes=[x.shape])
    return Work(module, [x], others, expected=expected)


def time_ratio(work, baseline, rounds):
    works = work, baseline
    calls = [partial(run, *work.inputs, out=y) for work in works for run, y in [work.checked()]]
    seconds, baseline_seconds = best_times(calls, rounds)
    return seconds / baseline_seconds


def batch_cost(name, rounds):
    return time_ratio(network(name, count=BATCH), plain(name), rounds)


def tosa_cost(name, rounds):
    """Of the network as TOSA's converter writes it, with an open batch, over its .tflite file."""
    text, recorded = archive("models")[NETWORKS[name]]
    inputs, expected = [recorded["inputs"][0]], recorded["outputs"][0]
    forms = imported(text), qd.load(path_of(name), profile="tflite-micro")
    return time_ratio(*(Work(form, inputs, {}, expected=expected) for form in forms), rounds)


def live_bytes(module):
    """The largest set of a model's tensors alive at once, in the file's order of operators."""
    function = program.entry_function(module)
    stored = {value: value for value in function.body.block.args}
    first, last = dict.fromkeys(stored, 0), dict.fromkeys(stored, 0)
    for time, op in enumerate(function.body.ops):
        read = [stored[value] for value in op.operands if value in stored]
        last.update(dict.fromkeys(read, time))
        # The file fuses an activation into its operator, and a reshape needs no copy.
        if read and op.name in ("q.clamp", "q.reshape"):
            stored[op.results[0]] = read[0]
        elif read:
            for value in op.results:
                stored[value], first[value], last[value] = value, time, time
    sizes = {v: math.prod(shape_of(v.type)) * dtype_of(v.type).itemsize for v in first}
    return max(sum(sizes[v] for v in first if first[v] <= t <= last[v]) for t in first.values())


def arena_ratio(names, _):
    """Of the activations alone: the kernels' scratch memory does not grow with the model."""

    def activation_bytes(module):
        [lowered] = to_vector(module.clone(), find_target())
        return lowered.interface.arena_bytes - lowered.scratch_bytes

    return max(activation_bytes(w.module) / live_bytes(w.module) for w in map(plain, names))


_COLD_START = r"""
import pathlib, re, resource, sys, qdialect as qd
qd.compile(qd.load(sys.argv[1], shapes=[[int(size) for size in sys.argv[2:]]]))
# Linux counts the parent's memory in ru_maxrss.
if sys.platform == "linux":
    status = pathlib.Path("/proc/self/status").read_text()
    print(1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]))
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def peak_bytes(name):
    """The most memory that a new process takes to load and compile."""
    shape = map(str, plain(name).inputs[0].shape)
    command = [sys.executable, "-c", _COLD_START, path_of(name), *shape]
    return int(subprocess.check_output(command, env=os.environ | {"QDIALECT_CACHE": "off"}))


def warm_qrun(rounds):
    command = [Path(sys.executable).with_name("qrun"), path_of(MOBILENET), "--random", "1"]
    with tempfile.TemporaryDirectory() as folder:
        qrun = partial(
            subprocess.check_output, command, env=os.environ | {"QDIALECT_CACHE": folder}
        )
        cold = qrun()

        def warm():
            if qrun() != cold:
                raise AssertionError("the cached code gives other results")

        return min(timeit.repeat(warm, number=1, repeat=min(rounds, PROCESSES)))


for name in NETWORKS:
    race(name, partial(plain, name), target=1.5)
# XNNPACK is unusually slow on micro speech's one input channel, which would flatter the mean.
USUAL = [name for name in NETWORKS if "micro speech" not in name]
summary("geometric mean of those, without micro speech", USUAL, target=2.25)
CASES.append(Case("the same networks against release 0.1", beside_release))
for name in ZOO:
    race(name, partial(plain, name), target=1)
summary(f"geometric mean of the {len(ZOO)} networks of the zoo", list(ZOO), target=1.5)
race("ResNet-18, operator form", resnet18, target=1.25)
race(f"{MOBILENET}, two threads", partial(network, MOBILENET, threads=2), target=1.2)
race(f'{MOBILENET}, cpu="haswell"', partial(network, MOBILENET, cpu="haswell"))

label = f"{MOBILENET}, load and compile, peak memory"
bound(label, lambda _: peak_bytes(MOBILENET), under=1e9, show=size)
bound(f"{MOBILENET}, qrun with a warm cache", warm_qrun, under=1.5, show=duration)

for label, names in {MOBILENET: [MOBILENET], "worst network": NETWORKS}.items():
    ratio = partial(arena_ratio, names)
    bound(f"{label}, arena over live tensors", ratio, under=1.25, show=multiple)
for name in (SMALL_RESNET, MOBILENET):
    ratio = partial(batch_cost, name)
    bound(f"{name}, batch {BATCH} over batch 1", ratio, under=10.5, show=multiple)
for name in ("keyword spotting int8", "micro speech int8", "visual wake words int8", SMALL_RESNET):
    bound(f"{name}, TOSA over .tflite", partial(tosa_cost, name), under=1.25, show=multiple)
