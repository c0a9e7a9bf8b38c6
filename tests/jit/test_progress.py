"""The progress bar."""

import sys

import pytest

import qdialect as qd
from qdialect.lowering import progress


@pytest.mark.parametrize(("is_terminal", "is_long"), [(True, True), (True, False), (False, True)])
def test_only_a_long_compile_on_a_terminal_shows_it(capsys, monkeypatch, is_terminal, is_long):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("threading.Timer.start", lambda timer: is_long and timer.function())
    qd.compile(qd.build(lambda x: x + x, qd.tensor([5], "int8")))
    progress.report("assembling")
    written = capsys.readouterr().err
    if is_terminal and is_long:
        *_, last, eraser, end = [line for line in written.split("\r") if line] + [written[-1]]
        assert "90% assembling" in last
        assert (eraser, end) == (" " * len(last.rstrip()), "\r")
    else:
        assert not written
