"""CPU names and triples are checked before LLVM sees them, since it would end the process."""

import re
import subprocess
import sys

import llvmlite.binding as llvm
import pytest

import qdialect as qd
from qdialect import q
from qdialect.ir import dtypes
from qdialect.lowering import targets
from qdialect.lowering.llvm.codegen import to_object
from qdialect.lowering.targets import find_target, runnable_target


def program():
    return qd.build(
        lambda x: q.quantize(x, qd.quantized(dtypes.I8, 0.1, 0)), qd.tensor([5], dtypes.F32)
    )


@pytest.mark.parametrize("triple", ["x86_64", "aarch64", "riscv64", "riscv32", "thumbv7em"])
def test_llvm_knows_every_name(triple):
    script = (
        "import llvmlite.binding as llvm; llvm.initialize_all_targets(); "
        f"llvm.Target.from_triple('{triple}').create_target_machine(cpu='help')"
    )
    listing = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    cpus = find_target("generic", triple).architecture.cpus
    names = {*cpus, *" ".join(cpus.values()).split()}
    assert names <= set(re.findall(r"^  (\S+) +- ", listing, re.M))


def test_unknown_cpus():
    with pytest.raises(qd.Error, match=r"unknown .* CPU 'pentium9'"):
        qd.compile(program(), cpu="pentium9")
    with pytest.raises(qd.Error, match=r"unknown aarch64 CPU 'haswell'.*cortex-a53"):
        find_target("haswell", "aarch64-linux-gnu")


@pytest.mark.parametrize(
    "triple",
    ["sparc-linux", "-", "aarch64-", "arm64-a b", "x86_64-linux-gnux32", "arm64-pc-linux-coff"],
)
def test_bad_triples(triple):
    with pytest.raises(qd.Error, match=r"(unknown|malformed) target"):
        find_target("generic", triple)


@pytest.mark.parametrize(
    ("triple", "magic"),
    [
        ("aarch64", b"\x7fELF"),
        ("aarch64-none-elf", b"\x7fELF"),
        ("aarch64-linux-android24", b"\x7fELF"),
        ("amd64-unknown-freebsd14.1", b"\x7fELF"),
        ("arm64-apple-darwin23.1.0", b"\xcf\xfa\xed\xfe"),
        ("arm64-macos", b"\xcf\xfa\xed\xfe"),
        ("aarch64-pc-windows-msvc", b"\x64\xaa"),
        ("x86_64-windows-msvc", b"\x64\x86"),
    ],
)
def test_object_formats(triple, magic):
    assert to_object(program(), find_target("host", triple)).startswith(magic)


@pytest.fixture
def pretend_host(monkeypatch):
    def pretend(triple, cpu, features):
        def report():
            if features is None:
                raise RuntimeError("failed to get host cpu features.")
            return features

        monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
        monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: cpu)
        monkeypatch.setattr(llvm, "get_host_cpu_features", report)
        monkeypatch.setattr(targets, "_host", targets._host.__wrapped__)
        find_target.cache_clear()

    yield pretend
    find_target.cache_clear()


@pytest.mark.parametrize(
    ("cpu", "reported", "features"),
    [
        ("apple-m2", None, {"neon", "dotprod"}),
        ("cortex-a72", {}, {"neon"}),
        ("neoverse-v2", {"neon": True, "crc": True, "sve": False}, {"neon", "dotprod", "crc"}),
        ("not-made-yet", {"dotprod": True}, {"neon", "dotprod"}),
    ],
)
def test_features_of_arm_hosts(pretend_host, cpu, reported, features):
    pretend_host("aarch64-unknown-linux-gnu", cpu, reported)
    assert runnable_target("host").features == features


@pytest.mark.parametrize(
    ("triple", "host", "cpu", "lacking"),
    [
        ("x86_64-unknown-linux-gnu", "haswell", "znver4", "avx512bw"),
        ("aarch64-unknown-linux-gnu", "cortex-a72", "neoverse-n1", "dotprod"),
        ("arm64-apple-darwin23.1.0", "apple-m1", "neoverse-v2", "sve"),
    ],
)
def test_cpus_that_the_host_cannot_run(pretend_host, triple, host, cpu, lacking):
    pretend_host(triple, host, None)
    with pytest.raises(qd.Error, match=f"cannot run code for {cpu}: it lacks {lacking}"):
        qd.compile(program(), cpu=cpu)
