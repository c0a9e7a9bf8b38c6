"""Release 0.1, taken from the git history, so that one run can measure it beside today's code."""

import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from io import BytesIO
from pathlib import Path

from harness import Peer, Skipped

COMMIT = "2d4bd33"
_HOME = tempfile.TemporaryDirectory()
_MODULES = {}


@cache
def folder() -> Path:
    command = ["git", "-C", Path(__file__).parents[1], "archive", COMMIT]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        raise Skipped(f"release 0.1 needs a clone that has commit {COMMIT}")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(_HOME.name, filter="data")
    return Path(_HOME.name)


def _take_out_modules():
    names = [name for name in sys.modules if name.partition(".")[0] == "qdialect"]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def imported():
    """Within this, `import qdialect` gives the release. What it compiles can be called later."""
    sys.path.insert(0, str(folder()))
    current = _take_out_modules()
    sys.modules.update(_MODULES)
    try:
        yield import_module("qdialect")
    finally:
        _MODULES.update(_take_out_modules())
        sys.modules.update(current)
        sys.path.remove(str(folder()))


def peer(path: Path, inputs) -> Peer:
    with imported() as qd:
        run = qd.compile(qd.load(path, shapes=[x.shape for x in inputs]))
        result = run(*inputs)
    return Peer(partial(run, *inputs, out=result), lambda: [result], exact=True)
