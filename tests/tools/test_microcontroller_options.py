"""`qopt`'s report, budgets and machine options for microcontrollers."""

import re
from pathlib import Path

import pytest

import qdialect as qd
from support.cross import output_of, require_tools

OBJECT = "net.mlir", "-t", "obj", "-o", "net.o"


@pytest.fixture(autouse=True)
def network(qopt):
    module = qd.build(lambda x: (x * x)[::-1], qd.tensor([3, 700], "float32"))
    Path("net.mlir").write_text(qd.to_text(module))


def test_the_report_and_the_header_agree_with_the_object(qopt):
    require_tools("arm-none-eabi-size")
    status, _, err = qopt(*OBJECT, "--cpu", "cortex-m4")
    flash, ram = (int(n.replace(",", "")) for n in re.findall(r": ([\d,]+) bytes", err))
    macros = dict(re.findall(r"#define NET_(\w+) (.*)", Path("net.h").read_text()))
    assert status == 0
    assert flash == int(output_of(["arm-none-eabi-size", "net.o"], None).split()[6])
    assert (flash, ram) == (int(macros["FLASH_BYTES"]), int(macros["RAM_BYTES"]))
    assert ram == int(macros["ARENA_BYTES"]) + int(macros["STACK_BYTES"]) + 2 * 3 * 700 * 4
    assert (macros["INPUT0_RANK"], macros["OUTPUT0_SHAPE"]) == ("2", "{3, 700}")
    assert qopt(*OBJECT, "--cpu", "cortex-m4", f"--max-flash={flash}", f"--max-ram={ram}")[0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cpu cortex-m4 --max-flash 20", "bytes of flash, "),
        ("--cpu cortex-m4 --max-ram 16K", "bytes of RAM, "),
        ("--cpu cortex-m4 --max-stack 0", "over its budget"),
        ("--cpu cortex-m4 --max-ram lots", "'lots' is no number of bytes"),
        ("--max-ram 1M", "are for a microcontroller"),
        ("--cpu cortex-m3 --float-abi hard", "cortex-m3 has no FPU"),
        ("--cpu cortex-m4 --fpu double", "single precision only"),
        ("--cpu cortex-m4 --fpu none --float-abi hard", "hard-float ABI needs"),
        ("--cpu generic-rv32 --fpu none", "are for Cortex-M"),
    ],
)
def test_a_refusal_writes_nothing(qopt, options, message):
    status, _, err = qopt(*OBJECT, *options.split())
    assert status == 2
    assert message in err
    assert not Path("net.o").exists()
    assert not Path("net.h").exists()


@pytest.mark.parametrize(
    ("options", "uses_fpu", "is_hard"),
    [
        ("", True, False),
        ("--fpu none", False, False),
        ("--float-abi soft", False, False),
        ("--float-abi hard --fpu single --optimize size", True, True),
    ],
)
def test_the_fpu_and_the_float_abi(qopt, options, uses_fpu, is_hard):
    status, out, _ = qopt("net.mlir", "-t", "asm", "--cpu", "cortex-m7", *options.split())
    assert status == 0
    assert ("vmul.f32" in out, "eabi_attribute\t28, 1" in out) == (uses_fpu, is_hard)
