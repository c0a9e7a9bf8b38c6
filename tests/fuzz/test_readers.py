"""A second or two of each reader's fuzzer."""

import itertools

import pytest
from fuzz.__main__ import READERS

EXPECTED = {"qk": {"refused", "compiled"}, "dump": {"refused", "different"}}


@pytest.mark.sampled(3)
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_refused_or_runs_right(name, tmp_path):
    reader, outcomes = READERS[name], set()
    path = tmp_path / f"case.{reader.suffix}"
    for contents in itertools.islice(reader.cases(0), 30 if name in EXPECTED else 80):
        path.write_bytes(contents)
        outcomes.add(reader.exercise(path, compiles="compiled" not in outcomes))
    assert outcomes >= EXPECTED.get(name, {"refused", "evaluated", "compiled"})
