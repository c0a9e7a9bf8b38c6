"""Runs kernels on buffers that touch unreadable pages, so that one stray byte ends the process."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from qdialect.lowering.jit import executable
from qdialect.lowering.jit.cache.lookup import binary_for
from support.backends import same_bits
from support.guard_pages import guarded_copy, guarding
from support.products import codes_of, conv_case, packed

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")

LONGEST_LOOP = 4 * 64
"""Elements in one turn of the most unrolled loop on the widest vectors."""
GRID = qd.quantized("int8", 0.1, 3)


def run_guarded(module, runs, cpu):
    """`runs` are pairs of inputs and the results that they must give."""
    binary = binary_for(module.clone(), cpu, 0, None)
    for at_end in (False, True):
        copy = partial(guarded_copy, at_end=at_end)
        with guarding(at_end):
            call = executable.Executable(binary).call
            for inputs, expected in runs:
                results = tuple(copy(np.zeros_like(array)) for array in expected)
                assert call(tuple(map(copy, inputs)), results) == 0
                for result, wanted in zip(results, expected, strict=True):
                    same_bits(result, wanted)


def case(function, *shapes, dtype="int8"):
    dtype = dtypes.as_dtype(dtype)
    return function, [codes_of(seed, shape, dtype) for seed, shape in enumerate(shapes)], None


def on_grid(op):
    return lambda *codes: op(*(q.storage_cast(x, GRID) for x in codes))


def elementwise(shape):
    types = ["int4", "uint4", "int8", "int16", "bfloat16", "int32", "float32", "int64"]
    return [
        *(case(q.max, shape, shape, dtype=dtype) for dtype in types),
        case(on_grid(q.add), shape, shape),
        case(on_grid(q.tanh), shape),
        case(on_grid(q.dequantize), shape),
        case(lambda x: q.table(x, np.arange(256, dtype=np.int32) ** 3), shape),
        case(lambda x: q.table(x, np.arange(65536).astype(np.int16) * 77), shape, dtype="int16"),
        case(lambda x: q.requant(x, 1518500250, 50, to="int8"), shape, dtype="int32"),
    ]


def layers(n):
    """Ops whose code is made for its sizes, with `n` elements along the axis of the vectors."""
    nibbles, filters = codes_of(n, (n, 3), dtypes.I4), codes_of(n, (n, 3, 3, 1), dtypes.I8)
    return [
        case(lambda x: q.reduce_max(x, 1), (2, n)),
        case(lambda x: q.reduce_sum(x, 0), (3, n), dtype="int16"),
        case(q.transpose, (n, 3)),
        case(q.transpose, (3, n), dtype="int32"),
        case(lambda x: q.pad(x, [1, 1], [0, 2]), (2, n)),
        case(lambda x: x[:, ::2], (2, n)),
        case(lambda x: q.max_pool(x, [2, 2]), (1, 3, 2, n)),
        case(lambda x: q.conv(x, filters, groups=n), (1, 3, 4, n)),
        case(lambda x: q.matmul(x, nibbles), (2, n)),
        case(q.matmul, (3, n), (n, n)),
    ]


def sweep(cpu, channels):
    cases = elementwise([LONGEST_LOOP + 1])
    _, inputs, _ = packed(cases)

    def open_sizes(*values):
        rest = iter(values)
        return [function(*(next(rest) for _ in arrays)) for function, arrays, _ in cases]

    print("open sizes", flush=True)
    module = qd.build(open_sizes, *(qd.tensor([None], array.dtype) for array in inputs))
    whole = inputs, qd.evaluate(module, *inputs)
    runs = [[[a[:n] for a in arrays] for arrays in whole] for n in range(LONGEST_LOOP + 2)]
    run_guarded(module, runs, cpu)

    groups = {
        "fixed sizes": [case(q.max, [n], [n]) for n in range(1, 66)] + elementwise([67]),
        "convolutions": [conv_case(seed, "int8") for seed in range(6)],
        **{f"{n} channels": layers(n) for n in channels},
    }
    for name, group in groups.items():
        print(name, flush=True)
        module, arrays, _ = packed(group)
        run_guarded(module, [(arrays, qd.evaluate(module, *arrays))], cpu)


def in_new_process(*arguments):
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ["PYTHONPATH"]])
    env = os.environ | {"PYTHONPATH": path}
    command = [sys.executable, "-X", "faulthandler", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("cpu", ["host", "generic"])
def test_no_kernel_leaves_its_buffers(cpu):
    done = in_new_process(__file__, cpu, "3", "17", "37")
    assert done.returncode == 0, done.stdout + done.stderr


def test_one_stray_byte_is_caught():
    script = "from support.guard_pages import *; x = guarded(5, True)\n"
    done = in_new_process("-c", script + "ctypes.memset(x.ctypes.data, 0, 6)")
    assert done.returncode < 0, done.stderr


if __name__ == "__main__":
    # A longer sweep: PYTHONPATH=tests python tests/jit/test_guard_pages.py host $(seq 70)
    sweep(sys.argv[1], map(int, sys.argv[2:]))
