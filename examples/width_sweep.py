"""How many answers an image classifier keeps at each width of weights, activations and sums.

    python examples/width_sweep.py pretrainedResnet.tflite photos.npy --dask -o sweep.svg

The model takes float pixels from 0 to 255, as MLPerf Tiny's ResNet does. The photos are an array
[count, height, width, 3]. Needs matplotlib, and for --dask also distributed.
"""

import argparse
import functools
import itertools

import numpy as np
from matplotlib.figure import Figure

import qdialect as qd


def crops(photos, size, count):
    """Random squares of each photo, scaled down to the model's input."""
    random = np.random.default_rng(0)
    for photo in photos:
        for _ in range(count):
            side = random.integers(size, min(photo.shape[:2]) + 1)
            rows, columns = (
                random.integers(length - side + 1) + np.arange(size) * side // size
                for length in photo.shape[:2]
            )
            yield photo[None, rows[:, None], columns].astype(np.float32)


def answers(module, images):
    run = qd.compile(module)
    return np.array([run(image).argmax() for image in images])


def answers_at(widths, model, calibration, images):
    weight_bits, activation_bits, accumulator_bits = widths
    quantized = qd.quantize(
        qd.load(model),
        calibration,
        weight_bits=weight_bits,
        activation_bits=activation_bits,
        weight_rounding="gptq",
        profile=f"onnx(accumulator_bits={accumulator_bits})",
        protect=False,  # Every layer is to have the widths, whatever that does to it.
    )
    return answers(quantized, images)


def plot(kept, options):
    figure = Figure((3.2 * len(options.activations) + 1, 3.2), layout="constrained")
    panels = figure.subplots(1, len(options.activations), sharey=True, squeeze=False)[0]
    for panel, activations in zip(panels, options.activations):
        for weights in options.weights:
            shares = [kept[weights, activations, bits] for bits in options.accumulators]
            panel.plot(options.accumulators, shares, "o-", label=f"{weights} bits")
        panel.set(title=f"{activations}-bit activations", xlabel="bits of the accumulator")
        panel.set_xticks(options.accumulators)
    panels[0].set(ylabel="answers of the float model kept (%)", ylim=(0, 103))
    figure.legend(*panels[0].get_legend_handles_labels(), title="weights", loc="outside right")
    figure.savefig(options.output)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("photos")
    parser.add_argument("--weights", type=int, nargs="+", default=[3, 4, 8])
    parser.add_argument("--activations", type=int, nargs="+", default=[5, 8])
    parser.add_argument("--accumulators", type=int, nargs="+", default=[10, 12, 14, 16, 20])
    parser.add_argument("--crops", type=int, default=32, help="of each photo, to count answers on")
    parser.add_argument(
        "--dask", nargs="?", const="", help="a scheduler's address, or run one here"
    )
    parser.add_argument("-o", "--output", default="width_sweep.svg")
    options = parser.parse_args()

    # Half of the photos calibrate, and the answers are counted on the others.
    photos, original = np.load(options.photos), qd.load(options.model)
    size = qd.compile(original).inputs[0].shape[1]
    calibration = list(crops(photos[::2], size, 4))
    images = list(crops(photos[1::2], size, options.crops))
    task = functools.partial(
        answers_at, model=options.model, calibration=calibration, images=images
    )
    points = list(itertools.product(options.weights, options.activations, options.accumulators))
    if options.dask is None:
        results = map(task, points)
    else:
        from distributed import Client

        local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with Client(options.dask) if options.dask else Client(**local) as client:
            results = client.gather(client.map(task, points))

    wanted, kept = answers(original, images), {}
    print("weights  activations  accumulator  answers kept")
    for widths, got in zip(points, results):
        kept[widths] = 100 * np.mean(got == wanted)
        print("{:7}  {:11}  {:11}  {:11.0f}%".format(*widths, kept[widths]), flush=True)
    plot(kept, options)


if __name__ == "__main__":
    main()
