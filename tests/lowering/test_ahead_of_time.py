"""Objects and headers, linked into C programs."""

import numpy as np
import pytest

import qdialect as qd
from qdialect.ir import program, signature
from qdialect.lowering.aot.build import build
from qdialect.lowering.aot.c_names import c_name
from qdialect.lowering.targets import find_target
from qdialect.tools import qopt
from support import cross, data

MAIN = """
#include <stdio.h>
#include "net.h"
static _Alignas(NET_ARENA_ALIGNMENT) char arena[NET_ARENA_BYTES];
int main(void) {
  static int8_t x[NET_INPUT0_ELEMENTS], y[NET_OUTPUT0_ELEMENTS];
  while (fread(x, sizeof x, 1, stdin)) {
    if (net(x, y, arena)) return 1;
    fwrite(y, sizeof y, 1, stdout);
  }
  return fputs(NET_INPUT0_NAME, stdout) < 0;
}
"""
RUNNABLE = {
    "": ("gcc",),
    "aarch64-linux-gnu": ("aarch64-linux-gnu-gcc", "qemu-aarch64"),
    "riscv64-linux-gnu": ("riscv64-linux-gnu-gcc", "qemu-riscv64"),
}
ALLOWED = ("memcpy", "memset", "__aeabi_memcpy", "__aeabi_memset", "__aeabi_memclr")


def keyword_model():
    return qd.load(data.data_path("models/kws_ref_model.tflite"))


def write(module, triple, cpu, folder):
    built = build(module.clone(), find_target(cpu, triple), "net")
    (folder / "net.o").write_bytes(built.code)
    (folder / "net.h").write_text(built.header)
    cross.require_tools("readelf")
    rows = map(
        str.split, cross.output_of(["readelf", "-sW", "net.o"], folder).decode().splitlines()
    )
    undefined = [row[-1] for row in rows if row[-2:-1] == ["UND"]]
    assert all(name.startswith(ALLOWED) for name in undefined), undefined


def check_in_c(module, triple, folder):
    compiler, *emulator = RUNNABLE[triple]
    cross.require_tools(compiler, *emulator)
    write(module, triple, "host", folder)
    (folder / "main.c").write_text(MAIN)
    command = [
        compiler,
        "-static",
        "-Wall",
        "-pedantic",
        "-Werror",
        "-trigraphs",
        "main.c",
        "net.o",
        "-o",
        "main",
    ]
    cross.output_of(command, folder)
    [info] = signature.inputs_of(program.entry_function(module))
    inputs = np.random.default_rng(0).integers(-128, 128, (4, *info.shape), np.int8)
    expected = b"".join(qd.evaluate(module, x).tobytes() for x in inputs) + info.name.encode()
    assert cross.output_of([*emulator, "./main"], folder, inputs.tobytes()) == expected


@pytest.mark.parametrize("triple", RUNNABLE)
def test_keyword_model_in_c(triple, tmp_path):
    check_in_c(keyword_model(), triple, tmp_path)


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("triple", "cpu"),
    [
        ("thumbv7em-none-eabihf", "cortex-m4"),
        ("thumbv7m-none-eabi", "host"),
        ("thumbv8.1m.main-none-eabi", "cortex-m55"),
        ("riscv32-none-elf", "generic"),
    ],
)
def test_keyword_model_for_microcontrollers(triple, cpu, tmp_path):
    write(keyword_model(), triple, cpu, tmp_path)


def test_a_tensor_name_stays_text(tmp_path):
    source = r"""func.func @main(
        %x: tensor<70xi8> {q.name = "*/ \22??/\0A#error \C3\A9"}) -> tensor<70xi8> {
      %y = q.neg %x : (tensor<70xi8>) -> tensor<70xi8>
      func.return %y : tensor<70xi8>
    }"""
    check_in_c(qd.parse(source), "", tmp_path)


def test_floats_without_an_fpu_are_reported():
    module = qd.build(lambda x: x * x, qd.tensor([4], "float32"))
    with pytest.warns(UserWarning, match="__aeabi_fmul"):
        assert build(module, find_target("cortex-m3", "thumbv7m-none-eabi")).code


def test_names_become_identifiers():
    names = ["kws", "my model-2", "3d", "main", "int", ""]
    expected = ["kws", "my_model_2", "model_3d", "model_main", "model_int", "model_"]
    assert list(map(c_name, names)) == expected
    taken = ["tanh", "logf", "restrict", "template", "read", "y1", "size_t"]
    assert list(map(c_name, taken)) == [f"model_{name}" for name in taken]
    assert list(map(c_name, free := ["stream", "logits", "tokens"])) == free


def test_a_complex_element_is_two_floats():
    module = qd.build(lambda x: x[::-1], qd.tensor([3], "complex64"))
    assert "#define NET_INPUT0_ELEMENTS 6" in build(module, find_target(), "net").header


@pytest.mark.parametrize("stage", ["q-to-vector", "q-to-llvm"])
def test_a_lowered_program_is_named_and_declared(stage, tmp_path):
    (tmp_path / "p.mlir").write_text(qd.to_text(qd.build(abs, qd.tensor([None], "int8"))))
    arguments = [tmp_path / "p.mlir", "-p", stage, "-t", "obj", "-o", tmp_path / "size.o"]
    assert qopt.main(list(map(str, arguments))) == 0
    (tmp_path / "main.c").write_text(
        '#include "size.h"\n'
        "int main(void) { int8_t x = -3, y; return size(&x, &y, 0, 1) || y != 3; }"
    )
    cross.require_tools("gcc")
    cross.output_of(["gcc", "-Wall", "-Werror", "main.c", "size.o", "-o", "main"], tmp_path)
    cross.output_of(["./main"], tmp_path)


@pytest.mark.parametrize("abi", ["soft", "hard"])
def test_a_cortex_m_object_links_with_either_float_abi(abi, tmp_path):
    cross.require_tools("arm-none-eabi-gcc")
    write(qd.build(abs, qd.tensor([70], "int8")), "", "cortex-m55", tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "net.h"\nfloat start(float x) { return x + net(0, 0, 0); }'
    )
    flags = ["-mcpu=cortex-m55", f"-mfloat-abi={abi}", "-nostartfiles", "-estart"]
    cross.output_of(["arm-none-eabi-gcc", *flags, "main.c", "net.o"], tmp_path)
    assert (tmp_path / "a.out").exists()


def test_windows_stack_probes_are_announced():
    def main(x):
        terms = [x / n for n in range(3, 150)]
        total = sum(terms)
        return sum(term / total for term in terms)

    built = build(
        qd.build(main, qd.tensor([None], "float64")), find_target("znver4", "x86_64-windows-msvc")
    )
    with pytest.warns(UserWarning, match="__chkstk"):
        assert built.code


def test_a_cpu_that_needs_a_system_says_so():
    other = "haswell" if find_target().architecture.name == "aarch64" else "cortex-a53"
    with pytest.raises(qd.Error, match=f"{other} is a CPU of the .* --target"):
        find_target(other)


OPEN_BATCH = """
#include <stdio.h>
#include <stdlib.h>
#include "net.h"
int main(void) {
  for (size_t rows = 0; rows < 12; rows++) {
    size_t given = NET_INPUT0_ELEMENTS(rows), due = NET_OUTPUT0_ELEMENTS(rows);
    int8_t *x = malloc(given + 1), *y = malloc(due + 1);
    void *arena = aligned_alloc(NET_ARENA_ALIGNMENT, NET_ARENA_BYTES(rows));
    if (fread(x, 1, given, stdin) != given || net(x, y, arena, rows)) return 1;
    fwrite(y, 1, due, stdout);
  }
}
"""


def test_one_object_serves_every_batch(tmp_path):
    def classify(x):
        weights = qd.q.constant(data.random_codes(0, np.int8, (20, 10)), codes)
        return qd.q.softmax(qd.q.fully_connected(x, weights, to=codes), to=codes)

    codes = qd.quantized("int8", 0.01)
    module = qd.build(classify, qd.tensor([None, 10], codes))
    write(module, "", "host", tmp_path)
    (tmp_path / "main.c").write_text(OPEN_BATCH)
    cross.output_of(["gcc", "-Wall", "-Werror", "main.c", "net.o"], tmp_path)
    batches = [data.random_codes(rows, np.int8, (rows, 10)) for rows in range(12)]
    printed = cross.output_of([tmp_path / "a.out"], tmp_path, b"".join(map(bytes, batches)))
    assert printed == b"".join(qd.evaluate(module, x).tobytes() for x in batches)
