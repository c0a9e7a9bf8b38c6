"""Links an object and its header into firmware, and runs that under qemu for many calls.

With `-icount`, qemu's clock advances by a fixed time for each instruction. So the board's timer
counts instructions exactly, however busy the host is. They are not cycles.
"""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import qdialect as qd
from qdialect.lowering.aot.build import build
from qdialect.lowering.interface import Interface, state_bytes
from qdialect.lowering.targets import find_target
from support.backends import same_bits
from support.cross import output_of, require_tools

ARM_GCC = "arm-none-eabi-gcc"
_SHIFT = 7
"""An instruction takes 2^7 ns: more than two ticks of either timer, so rounding finds the count."""
_TRAP_UNALIGNED, _LOW_OVERHEAD_LOOPS = 1 << 3, 1 << 19
_REPORT = [(field, "<u4") for field in ("status", "ticks", "stack_bytes", "overran")]


@dataclass(frozen=True)
class Board:
    machine: str
    timer: int = 0x40028018
    hertz: int = 25_000_000
    configuration: int = 0


BOARDS = {
    # qemu's only Cortex-M0 board has 16 KB of RAM. A Cortex-M3 can be made as strict.
    "cortex-m0plus": Board("mps2-an385", configuration=_TRAP_UNALIGNED),
    "cortex-m3": Board("mps2-an385"),
    "cortex-m4": Board("mps2-an386"),
    "cortex-m55": Board("mps3-an547", 0x49302018, 20_000_000, _LOW_OVERHEAD_LOOPS),
}
RV32 = "generic-rv32"


@dataclass(frozen=True)
class Run:
    outputs: list
    """For each call, a list of arrays: the outputs, and then the bytes of any state."""
    instructions: list
    stack_bytes: int


def arm_flags(cpu):
    abi = "hard" if cpu in ("cortex-m4", "cortex-m55") else "soft"
    return [f"-mcpu={cpu}", "-mthumb", f"-mfloat-abi={abi}"]


def _glue(face, board, uses_fpu):
    """The text of calls.h."""
    lines, names = [], {"input": [], "output": []}
    for role, ports in (("input", face.inputs), ("output", face.outputs)):
        for i, port in enumerate(ports):
            size = int(np.prod(port.shape)) * port.dtype.itemsize
            lines.append(f"static _Alignas(8) char {role}{i}[{size}];")
            place = f"NET_{role.upper()}{i}_IN(arena)" if face.port_offsets else f"{role}{i}"
            names[role].append((f"(void *){place}", size))
    arguments = [name for name, _ in names["input"] + names["output"]]
    if face.states:
        lines.append("static _Alignas(NET_STATE_ALIGNMENT) char state[NET_STATE_BYTES];")
        arguments.append("state")
        names["output"].append(("state", "sizeof state"))
    macros = {
        "CALL_NET": f"net({', '.join(arguments)}, arena)",
        "RESET_STATE": "net_reset(state)" if face.states else "",
        "RECEIVE_INPUTS": " && ".join(f"receive({name}, {size})" for name, size in names["input"]),
        "SEND_OUTPUTS": ", ".join(f"send({name}, {size})" for name, size in names["output"]),
        "TIMER": f"(*(volatile uint32_t *){board.timer})" if board else 0,
        "COPROCESSORS": (0xF << 20) * uses_fpu,
        "CONFIGURATION": board.configuration if board else 0,
    }
    return "\n".join([*lines, *(f"#define {name} {text}" for name, text in macros.items()), ""])


def run_objects(folder, objects, cpu, face, calls, *, uses_fpu=True):
    """Runs the `net` that folder/net.h declares. Each of `calls` is a list of inputs."""
    board = BOARDS.get(cpu)
    (folder / "calls.h").write_text(_glue(face, board, uses_fpu))
    (folder / "in").write_bytes(b"".join(x.tobytes() for inputs in calls for x in inputs))
    sources = ["-O1", "-ffreestanding", "-I.", Path(__file__).with_suffix(".c"), *objects]
    sources += ["-nostartfiles", "-estart", "-ofirmware"]
    if cpu == RV32:
        require_tools(compiler := "riscv64-linux-gnu-gcc", "qemu-riscv32")
        machine = ["-march=rv32imc", "-mabi=ilp32", "-static", "-nostdlib", "-Wl,--no-relax"]
        output_of([compiler, *machine, *sources], folder)
        with open(folder / "in", "rb") as given, open(folder / "out", "wb") as taken:
            command = ["qemu-riscv32", folder / "firmware"]
            subprocess.run(command, stdin=given, stdout=taken, check=True, timeout=120)
    else:
        require_tools(ARM_GCC, "qemu-system-arm")
        flags = arm_flags(cpu) if uses_fpu else arm_flags("cortex-m3")
        layout = "-Wl,-Ttext=0x21000000,--section-start=.vectors=0"
        output_of([ARM_GCC, *flags, layout, *sources, "-lm"], folder)
        qemu = ["qemu-system-arm", "-M", board.machine, "-display", "none", "-nic", "none"]
        qemu += ["-semihosting", "-icount", f"shift={_SHIFT}", "-kernel", "firmware"]
        output_of(qemu, folder)
    fields = [(f"y{i}", port.dtype, tuple(port.shape)) for i, port in enumerate(face.outputs)]
    fields += [("state", np.uint8, (len(face.initial_state),))] * bool(face.states)
    records = np.fromfile(folder / "out", _REPORT + fields)
    assert len(records) == len(calls)
    assert not records["status"].any(), "the call failed"
    assert not records["overran"].any(), "the code wrote beyond its arena"
    per_tick = 1e9 / board.hertz / 2**_SHIFT if board else 0
    return Run(
        [[record[name] for name, *_ in fields] for record in records],
        np.rint(records["ticks"] * per_tick).astype(int).tolist(),
        int(records["stack_bytes"].max()),
    )


def run_module(module, cpu, calls, **options):
    """Builds a q program for `cpu`, which may have modifiers. Returns the build and its run."""
    target = find_target(cpu)
    built = build(module.clone(), target, "net", **options)
    uses_fpu = "fpregs" not in target.absent or "mve" in target.features
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "net.o").write_bytes(built.code)
        (folder / "net.h").write_text(built.header)
        face = Interface.of(built.functions[0])
        return built, run_objects(folder, ["net.o"], target.cpu, face, calls, uses_fpu=uses_fpu)


def evaluate_calls(module, calls):
    """What `Run.outputs` should be, by the evaluator."""
    state, expected = [], []
    for inputs in calls:
        result = qd.evaluate(module, *inputs, state=state)
        arrays = list(result) if isinstance(result, tuple) else [result]
        expected.append(arrays + [np.frombuffer(state_bytes(state), np.uint8)] * bool(state))
    return expected


def check_run(run, expected, label):
    for call, (results, wanted) in enumerate(zip(run.outputs, expected, strict=True)):
        for result, array in zip(results, wanted, strict=True):
            same_bits(np.asarray(result), array, f"{label}, call {call}")


def check_on_board(module, cpu, calls, expected=None, **options):
    """The outputs are the evaluator's, and the stack is no deeper than the build says."""
    built, run = run_module(module, cpu, calls, **options)
    check_run(run, expected or evaluate_calls(module, calls), cpu)
    assert built.footprint.calls_runtime or run.stack_bytes <= built.footprint.stack
    return built, run
