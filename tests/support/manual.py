"""Runs the code blocks of a page of the manual, in order, as a reader would.

| Block | What happens |
|---|---|
| python | It runs in the page's namespace. A comment after a `print` is what that must print |
| sh | Each command must succeed, unless its comment gives an "exit status" |
| console | The same for each `$` command, which must then print the lines below it, in order |
| mlir | It must parse. Right after an sh block, it is an excerpt of what that printed |
| c | It must compile, with the headers that earlier commands wrote |
| json, toml | It must parse |
| text, or none | Nothing |

In an excerpt, `...` stands for anything. A page may use the files and the names of `stand_ins`.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import qdialect as qd
from qdialect import q
from qdialect.tools import qdiff, qopt, qrun
from support.cross import require_tools

TOOLS = {"qopt": qopt, "qrun": qrun, "qdiff": qdiff}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

ONNX_MODEL = """
    <ir_version: 8, opset_import: ["" : 17]>
    model (float[batch, 64] x) => (float[batch, 64] scores) {
        features = Abs(x)
        logits = Neg(features)
        scores = Softmax(logits)
    }"""


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(read(page)) if kind == language]


def stand_ins():
    """Writes small files in the place of a reader's own, and returns the names that pages use."""
    random = np.random.default_rng(0)

    def weights(*shape):
        return random.normal(0, 0.2, shape).astype(np.float32)

    def classifier(x):
        features = q.relu(q.conv(x, weights(4, 3, 3, 3), weights(4), strides=[2, 2]))
        return q.softmax(q.fully_connected(q.reshape(features, [1, 36]), weights(10, 36)))

    images = random.random((4, 1, 8, 8, 3), np.float32)
    floats = qd.build(classifier, qd.tensor(images[0].shape, "float32"))
    sets = [(image,) for image in images]
    qd.save(qd.quantize(floats, sets, profile="litert", protect=False), "model.tflite")
    with warnings.catch_warnings(action="ignore"):  # LiteRT sums floats in its own way.
        qd.save(floats, "float_model.tflite")
    onnx.save(onnx.parser.parse_model(ONNX_MODEL), "model.onnx")
    np.save("x.npy", images[0])
    np.save("inputs.npy", images)
    Image.fromarray(np.uint8(255 * images[0, 0])).save("photo.jpg")
    return {"np": np, "qd": qd, "q": q, "sets": sets, "x": images[0]}


def commands(code):
    """The lines of a script, of which a backslash or an open quote joins two."""
    pending = ""
    for line in code.replace("\\\n", " ").splitlines():
        pending += line
        if pending.partition("  # ")[0].count("'") % 2 == 0:
            yield pending
            pending = ""


def assert_excerpt(excerpt, printed):
    """The lines of `excerpt` are among those printed, in order. Numbered names may differ."""
    lines = iter(re.sub(r"%\d+", "%", printed).splitlines())
    for line in re.sub(r"%\d+", "%", excerpt).splitlines():
        pattern = ".*".join(map(re.escape, line.strip().split("...")))
        is_found = pattern == ".*" or any(re.fullmatch(pattern, found.strip()) for found in lines)
        assert is_found, f"{line}\nis not in\n{printed[:4000]}"


class Reader:
    """Follows pages in the current folder. It leaves out the code that starts with a `skipped`."""

    def __init__(self, names, capture, skipped=()):
        self.names, self.capture, self.skipped = dict(names), capture, tuple(skipped)
        self.printed = self.warnings = ""

    def follow(self, page):
        text = read(page)
        for block in BLOCK.finditer(text):
            language, code = block.groups()
            if language == "mlir" and text[: block.start()].endswith("```\n"):
                assert_excerpt(code, self.printed)
            elif language not in ("text", "") and not code.startswith(self.skipped):
                getattr(self, language)(code)

    def _collect(self):
        out, err = self.capture.readouterr()
        self.printed, self.warnings = err + out, self.warnings + err
        return out

    def python(self, code):
        exec(code, self.names)
        printed = self._collect()
        if stated := re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE):
            assert printed.splitlines() == stated

    def sh(self, code):
        for command in commands(code):
            if command.strip() and not command.startswith(self.skipped):
                stated = re.search(r"# .*exit status (\d)", command)
                status = self._status(command)
                self._collect()
                assert status == (int(stated[1]) if stated else 0), f"{command}\n{self.printed}"

    def _status(self, command):
        program, *arguments = words = shlex.split(command, comments=True)
        if program in TOOLS and not {"|", ">", "<", "&&"} & set(words):
            return TOOLS[program].main(arguments)  # Much sooner than a new process would.
        require_tools(*(word for word in words if word.startswith("mlir-")))
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        script = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(script, env=os.environ | {"PATH": path}, capture_output=True)
        print(done.stdout.decode(errors="replace"), end="")
        print(done.stderr.decode(errors="replace"), end="", file=sys.stderr)
        return done.returncode

    def console(self, code):
        for exchange in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:]:
            command, _, excerpt = exchange.replace("\\\n", " ").partition("\n")
            if not command.startswith(self.skipped):
                self.sh(command)
                assert_excerpt(excerpt, self.printed)

    def mlir(self, code):
        if "expected-error" in code:
            Path("block.mlir").write_text(code)
            self.sh("qopt block.mlir --verify-diagnostics")
        else:
            qd.parse(code)

    def c(self, code):
        require_tools("gcc")
        compiler = ["gcc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", "-I.", "-xc", "-"]
        subprocess.run(compiler, input=code, text=True, check=True)

    def json(self, code):
        json.loads(code)

    def toml(self, code):
        tomllib.loads(code)
