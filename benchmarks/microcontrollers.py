"""Prints instructions, flash and RAM beside CMSIS-NN's, under qemu. Exits 1 on a missed target."""

import argparse
import shutil
import statistics
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))  # The boards are shared with the tests.

import numpy as np  # noqa: E402
from cmsis_nn import TOOLCHAINS, Library, Network  # noqa: E402
from harness import DATA  # noqa: E402

import qdialect as qd  # noqa: E402
from qdialect.lowering.aot.build import build  # noqa: E402
from qdialect.lowering.interface import Interface  # noqa: E402
from qdialect.lowering.targets import find_target  # noqa: E402
from support import board, cross  # noqa: E402

PEER = DATA / "cortex-m" / "CMSIS-NN.tar.gz"
PAGE = ROOT / "docs" / "microcontrollers.md"
MODELS = {
    "keyword spotting": "kws_ref_model",
    "small ResNet": "pretrainedResnet_quant",
    "visual wake words": "vww_96_int8",
    "anomaly detection": "ad01_int8",
    "person detection": "person_detect",
    "micro speech": "micro_speech_quantized",
}
AVERAGED, LEAST_MEAN = list(MODELS)[:3], 1.5
BOUNDED = list(MODELS)[:4]
"""The MLPerf Tiny models, on which no figure may exceed the peer's."""
HEADINGS = "| Core | Model | Instructions | CMSIS-NN | Ratio | Flash | CMSIS-NN | RAM | CMSIS-NN |"


class Figures(NamedTuple):
    instructions: int
    flash: int
    ram: int
    """The arena and the stack."""


def measure(folder, objects, cpu, face, calls, expected, arena_bytes):
    run = board.run_objects(folder, objects, cpu, face, calls)
    board.check_run(run, expected, folder.name)
    link = [*board.arm_flags(cpu), "-nostartfiles", "-Wl,--gc-sections,--entry=net"]
    cross.output_of([board.ARM_GCC, *link, *objects, "-oalone"], folder)
    sizes = cross.output_of(["arm-none-eabi-size", "alone"], folder).decode().splitlines()[1]
    return Figures(run.instructions[0], int(sizes.split()[0]), arena_bytes + run.stack_bytes)


def compare(name, library, modifiers):
    """For each core, our figures and the peer's. Both must give the evaluator's outputs."""
    module = qd.load(DATA / "models" / f"{MODELS[name]}.tflite", profile="tflite-micro")
    for cpu in TOOLCHAINS:
        ours, theirs = (
            Path(tempfile.mkdtemp(side, dir=library.folder)) for side in ("qdialect", "peer")
        )
        built = build(module.clone(), find_target(cpu + modifiers), "net")
        (ours / "net.o").write_bytes(built.code)
        (ours / "net.h").write_text(built.header)
        face = Interface.of(built.functions[0])
        noise = np.random.default_rng(0).integers(-128, 128, face.inputs[0].shape, np.int8)
        calls = [[noise], [np.sort(noise, axis=1)]]
        work = cpu, face, calls, board.evaluate_calls(module, calls)
        peer_arena = Network(module, library, cpu).write(theirs)
        yield (
            cpu,
            measure(ours, ["net.o"], *work, face.arena_bytes),
            measure(theirs, library.objects_for(theirs / "net.c", cpu), *work, peer_arena),
        )


def table(results):
    """The Markdown, and the targets that were missed."""
    lines, missed = [HEADINGS, "|---|---|" + "--:|" * 7], []
    for cpu in TOOLCHAINS:
        core, ratios = cpu.removeprefix("cortex-").upper(), {}
        for name, (ours, peer) in results[cpu].items():
            ratios[name] = peer.instructions / ours.instructions
            cells = [f"{figure:,}" for pair in zip(ours, peer) for figure in pair]
            cells.insert(2, f"{ratios[name]:.2f}x")
            lines.append(f"| {core} | {name} | {' | '.join(cells)} |")
            worse = (field for field, a, b in zip(Figures._fields, ours, peer) if a > b)
            missed += [f"{field} of {name} on the {core}" for field in worse if name in BOUNDED]
        if set(AVERAGED) <= ratios.keys():
            mean = statistics.geometric_mean(ratios[name] for name in AVERAGED)
            lines.append(
                f"| {core} | geometric mean of the first three | | | **{mean:.2f}x** | | | | |"
            )
            missed += [f"the mean on the {core}"] * (mean < LEAST_MEAN)
    return "\n".join(lines), missed


def reason_to_skip():
    if not PEER.exists():
        return "set QDIALECT_TEST_DATA to the folder of models/ and cortex-m/CMSIS-NN.tar.gz"
    tools = ["cc", "qemu-system-arm", *(tools.compiler for tools in TOOLCHAINS.values())]
    missing = [tool for tool in tools if not shutil.which(tool)]
    return f"needs {' and '.join(missing)}" if missing else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="run the models whose name has this")
    parser.add_argument("--optimize", choices=("time", "size"), default="time")
    parser.add_argument("--write", action="store_true", help="rewrite the table in the docs")
    options = parser.parse_args()
    if options.write and options.filter:
        parser.error("--write replaces the whole table, so it takes no filter")
    if not (names := [name for name in MODELS if options.filter in name]):
        parser.error(f"no model has {options.filter!r} in its name")
    if reason := reason_to_skip():
        print(f"## microcontrollers\n\nSkipped: {reason}.")
        return 0
    results = {cpu: {} for cpu in TOOLCHAINS}
    with tempfile.TemporaryDirectory() as folder, tarfile.open(PEER) as archive:
        archive.extractall(folder, filter="data")
        library = Library(Path(folder, "CMSIS-NN"), Path(folder))
        for name in names:
            for cpu, *sides in compare(name, library, "+size" * (options.optimize == "size")):
                results[cpu][name] = sides
    text, missed = table(results)
    missed = missed if options.optimize == "time" else []
    print(f"## microcontrollers\n\n{text}", *(f"Missed: {what}" for what in missed), sep="\n")
    if options.write:
        begin, end = (f"<!-- {word} {options.optimize} -->" for word in ("begin", "end"))
        page = PAGE.read_text("utf-8")
        before, after = page[: page.index(begin)], page[page.index(end) :]
        PAGE.write_text(f"{before}{begin}\n{text}\n{after}", "utf-8")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
