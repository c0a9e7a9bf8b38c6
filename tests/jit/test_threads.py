"""`threads=N`, and calls from several threads."""

import functools
import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qdialect as qd
from qdialect import q


def layers(x):
    """Each step reads what other threads wrote in the one before."""
    for _ in range(3):
        x = q.max(x - q.reduce_max(x, 1, keep_axes=True), x[::-1] - q.reduce_min(x, 0))
    return x


SHAPE = (509, 1031)
LAYERS = qd.build(layers, qd.tensor(SHAPE, "int32"))
TRIPLE = qd.build(lambda x: x * 3, qd.tensor([None], "int32"))


@functools.cache
def compiled(module, threads):
    return qd.compile(module, threads=threads)


def numbers(shape, seed=0):
    return np.random.default_rng(seed).integers(-999, 999, shape, np.int32)


def run_script(body):
    start = """
        import os, signal, threading, time
        import numpy as np
        import qdialect as qd
        run = qd.compile(qd.build(lambda x: x * 3, qd.tensor([None], "int32")), threads=3)
        x = np.arange(1 << 20, dtype=np.int32)
    """
    script = textwrap.dedent(start) + textwrap.dedent(body)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("threads", [0, -1, 1.5, 2.0, "2", None, True, 10**6])
def test_a_bad_thread_count(threads):
    with pytest.raises(qd.Error, match="threads must be a whole number from 1 to"):
        qd.compile(TRIPLE, threads=threads)


@pytest.mark.parametrize("threads", [2, np.int64(3), 16])
def test_open_sizes_give_the_same_bits(threads):
    for size in (0, 1, 65, 40_000, 130_003, 1_000_003):
        x = numbers(size)
        assert np.array_equal(compiled(TRIPLE, threads)(x), x * 3)


@pytest.mark.parametrize("threads", [2, 7])
def test_many_steps_give_the_same_bits(threads):
    for seed in range(3):
        x = numbers(SHAPE, seed)
        assert np.array_equal(compiled(LAYERS, threads)(x), qd.evaluate(LAYERS, x))


def test_each_part_runs_once_and_none_after_the_call():
    run, x = compiled(TRIPLE, 3), np.empty(130_003, np.int32)
    for turn in range(1000):
        x[:] = turn
        run(x, out=x)
        assert x.min() == x.max() == 3 * turn


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_eight_threads_call_one_function(threads):
    run = compiled(LAYERS, threads)

    def agrees(seed):
        x = numbers(SHAPE, seed)
        expected = compiled(LAYERS, 1)(x)
        return all(np.array_equal(run(x), expected) for _ in range(5))

    with ThreadPoolExecutor(8) as callers:
        assert all(callers.map(agrees, range(8)))


def test_a_bad_run_time_scale():
    module = qd.build(
        lambda x, scale: q.dequantize(q.Scaled(x, scale)),
        qd.tensor([None], "int8"),
        qd.tensor([], "float32"),
    )
    run, x = qd.compile(module, threads=2), numbers(1 << 20).astype(np.int8)
    for bad in (0, -1, np.nan):
        with pytest.raises(qd.Error, match="positive and finite"):
            run(x, np.array(bad, np.float32))
        assert np.array_equal(run(x, np.array(0.5, np.float32)), x / 2)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_gil_is_released(threads):
    run, x = compiled(TRIPLE, threads), np.zeros(1 << 22, np.int32)
    run(x, out=x)
    gate, seen = threading.Lock(), []
    gate.acquire()
    other = threading.Thread(target=lambda: seen.append(gate.acquire()))
    interval = sys.getswitchinterval()
    # The other thread can then run only when this one gives up the GIL of its own accord.
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        for _ in range(2000):
            if not seen:
                run(x, out=x)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_idle_workers_take_no_cpu_time():
    compiled(TRIPLE, 3)(numbers(1 << 20))
    assert any(thread.name == "qdialect" and thread.daemon for thread in threading.enumerate())
    start = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - start < 0.1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_workers_start_for_large_work_and_again_after_fork():
    lines = run_script("""
        def report(x):
            print((run(x) == x * 3).all(), threading.active_count(), flush=True)
        report(x[:64])
        report(x)
        if os.fork() == 0:
            signal.alarm(30)
            report(x)
            os._exit(0)
        os.wait()
        report(x)
    """)
    assert lines == ["True", "1"] + ["True", "3"] * 3


def test_workers_that_never_come_do_no_harm():
    lines = run_script("""
        def refuse(thread):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
        print(all((run(x) == x * 3).all() for _ in range(3)), threading.active_count())
    """)
    assert lines == ["True", "1"]
