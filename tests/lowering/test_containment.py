"""Whatever LLVM does, the user's process goes on, and hears of the layer and the CPU."""

import os
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import qdialect as qd
from qdialect import q
from qdialect.lowering.llvm import processes
from qdialect.lowering.llvm.codegen import to_assembly, to_object
from qdialect.lowering.targets import find_target
from support.backends import same_bits
from support.emulation import X86_TRIPLE
from support.machines import check_on
from support.products import codes_of

SKYLAKE = "skylake-avx512"
_ORDER = np.arange(64).reshape(4, 4, 4).transpose(1, 0, 2).ravel()


def _shuffle(source, lanes):
    mask = ", ".join(f"i32 {lane}" for lane in lanes)
    return f"shufflevector <64 x i8> {source}, <64 x i8> poison, <{len(lanes)} x i32> <{mask}>"


PLANTS = {
    # The construct that `qv.opaque` keeps from LLVM. When this ends, that op can go.
    "did not finish": "\n".join(
        [
            "define void @plant(<64 x i8> %x, ptr %p0, ptr %p1, ptr %p2) #0 {",
            "%flipped = xor <64 x i8> %x, splat (i8 -128)",
            f"%all = {_shuffle('%flipped', _ORDER)}",
            *(f"%s{i} = {_shuffle('%all', range(16 * i, 16 * i + 8))}" for i in range(3)),
            *(f"store <8 x i8> %s{i}, ptr %p{i}, align 1" for i in range(3)),
            "ret void }",
        ]
    ),
    "failed on": 'define void @plant() { call void asm "no such thing", ""()\n ret void }',
}


def two_layers():
    return qd.parse(
        """func.func @main(%x: tensor<4x8xi8>) -> tensor<4x1xi32> {
          %y = q.matmul %x, %w {node = #q.node<7, "DENSE", "y">}
            : (tensor<4x8xi8>, tensor<8x8xi8>) -> tensor<4x8xi32>
          %z = q.reduce_max %y {axes = [1]} : (tensor<4x8xi32>) -> tensor<4x1xi32>
          func.return %z : tensor<4x1xi32>
        }""".replace("%y =", "%w = q.constant dense<3> : tensor<8x8xi8>\n%y =")
    )


@pytest.fixture
def plant(monkeypatch):
    """Adds LLVM IR to the text of every matmul kernel."""

    def add(source):
        submit = processes.Batch.submit

        def planted(batch, units, **options):
            first, *others = units
            if re.search(r"define .*@matmul", first.source):
                first = first._replace(source=first.source + source)
            submit(batch, [first, *others], **options)

        monkeypatch.setattr(processes.Batch, "submit", planted)

    return add


@pytest.mark.parametrize("outcome", PLANTS)
def test_a_planted_fault_gives_one_message(outcome, plant, monkeypatch):
    monkeypatch.setenv(processes.TIME_LIMIT_VARIABLE, "0.5")
    plant(PLANTS[outcome])
    with pytest.raises(qd.Error, match=rf"node 7 \(DENSE.*LLVM {outcome} its code for {SKYLAKE}"):
        to_object(two_layers(), find_target(SKYLAKE, X86_TRIPLE))


def test_the_jit_survives_an_abort(plant, monkeypatch):
    plant(PLANTS["failed on"])
    with pytest.raises(qd.Error, match=r"node 7 \(DENSE.*LLVM failed on"):
        qd.compile(two_layers())
    monkeypatch.undo()
    same_bits(qd.compile(two_layers())(np.ones((4, 8), np.int8)), np.full((4, 1), 24, np.int32))


def test_ctrl_c_ends_an_endless_compile(plant, request):
    # A job that a shell starts in the background ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    plant(PLANTS["did not finish"])
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        to_object(two_layers(), find_target(SKYLAKE, X86_TRIPLE))
        time.sleep(5)
    assert all(process in processes._idle for process in processes._living if process.is_running)


def test_a_warm_cache_starts_no_process(tmp_path):
    script = """if True:
        import subprocess, sys, numpy as np, qdialect as qd
        if sys.argv[1] == "warm":
            subprocess.Popen = None
        run = qd.compile(qd.build(lambda x: x + x, qd.tensor([None], "int8")), threads=2)
        assert (run(np.ones(1 << 22, np.int8)) == 2).all()
    """
    for state in ("cold", "warm"):
        environment = os.environ | {"QDIALECT_CACHE": str(tmp_path)}
        subprocess.run([sys.executable, "-c", script, state], env=environment, check=True)


@pytest.mark.parametrize("channels", [3, 40])
def test_layers_that_leave_part_of_a_vector_unused(channels):
    """With 3 channels LLVM once aborted on a load, and with 40 it never finished."""
    scales = np.linspace(0.01, 0.02, channels) if channels == 3 else np.ones(channels)
    weights = q.constant(
        codes_of(0, (channels, 8), np.dtype("int8")), qd.quantized("int8", scales, axis=0)
    )
    bias, to = np.arange(channels, dtype=np.int32), qd.quantized("int8", 2.0, -128)
    module = qd.build(
        lambda x: q.fully_connected(x, weights, bias, to=to, profile="tflite-micro"),
        qd.tensor([4, 8], qd.quantized("int8", 0.05)),
    )
    assert to_assembly(module.clone(), find_target(SKYLAKE, X86_TRIPLE))
    x = codes_of(1, (4, 8), np.dtype("int8"))
    check_on("x86-64-v4", module, [x], qd.evaluate(module, x))


def test_a_small_stack_is_enough():
    script = """if True:
        import threading, numpy as np, qdialect as qd
        x, w = np.ones((1, 14, 14, 256), np.int8), np.ones((256, 3, 3, 256), np.int8)
        run = qd.compile(qd.build(lambda x: qd.q.conv(x, w), qd.tensor(x.shape, "int8")), threads=2)
        threading.stack_size(1 << 16)
        thread = threading.Thread(target=lambda: print(np.unique(run(x))))
        thread.start()
        thread.join()
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2304]\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_fork_during_another_thread_s_compile():
    script = """if True:
        import gc, os, signal, threading, numpy as np, qdialect as qd
        from qdialect.lowering import progress
        run = qd.compile(qd.build(lambda x: x[1:], qd.tensor([None], "int8")))
        inside, forked, parent = threading.Event(), threading.Event(), os.getpid()
        progress.report = lambda *_: os.getpid() == parent and (inside.set(), forked.wait())
        thread = threading.Thread(target=run, args=[np.zeros(3, np.int8)])
        thread.start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(not (gc.isenabled() and run(np.int8([1, 2])) == [2]))
        forked.set()
        thread.join()
        assert os.waitpid(child, 0)[1] == 0
    """
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, timeout=120)
