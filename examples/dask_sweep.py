"""Two sweeps on a local Dask cluster: noise on a model's input, and ways to calibrate a layer.

python examples/dask_sweep.py [MODEL]
"""

import sys
from pathlib import Path

import numpy as np
from distributed import Client

import qdialect as qd

NOISE_LEVELS = (0, 4, 16, 64)
NETWORK = Path(__file__).with_name("network.mlir")


def disturbance(noise, run, count=50):
    """How far the outputs move on average when random inputs get `noise` steps of noise."""
    [info], generator = run.inputs, np.random.default_rng(0)
    clean = generator.integers(-128, 128, (count, *info.shape))
    noisy = (clean + generator.normal(0, noise, clean.shape)).round().clip(-128, 127)
    before, after = ([run(x.astype(info.dtype)) for x in xs] for xs in (clean, noisy))
    return np.abs(np.array(after, float) - before).mean()


def sweep_calibration(executor):
    generator = np.random.default_rng(0)
    weights = generator.standard_normal((64, 16), np.float32)
    layer = qd.build(lambda x: qd.q.relu(x @ weights), qd.tensor([32, 64], "float32"))
    *batches, unseen = generator.laplace(size=(9, 32, 64)).astype(np.float32)
    wanted, calibration = qd.evaluate(layer, unseen), [(batch,) for batch in batches]
    for method in ("minmax", "percentile", "least-error"):
        quantized = qd.quantize(layer, calibration=calibration, method=method, executor=executor)
        noise = qd.evaluate(quantized, unseen) - wanted
        print(f"{method}: {10 * np.log10(np.sum(wanted**2) / np.sum(noise**2)):.1f} dB")


def main(model=NETWORK):
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, **local) as client:
        # Each worker unpickles the function once, which compiles it for that worker's CPU.
        run = client.scatter(qd.compile(qd.load(model)), broadcast=True, hash=False)
        changes = client.gather(client.map(disturbance, NOISE_LEVELS, run=run))
        for noise, change in zip(NOISE_LEVELS, changes):
            print(f"noise of {noise:2} steps: outputs move by {change:.2f}")
        sweep_calibration(client.get_executor())


if __name__ == "__main__":
    main(*sys.argv[1:])
