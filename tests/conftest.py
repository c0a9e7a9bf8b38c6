"""Makes every run repeatable, and keeps it off the network and out of the user's cache."""

import gc
import hashlib
import os
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The processes that tests start import this tree, whichever copy is installed.
os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    help = "put an unreadable page at this side of each buffer of compiled code"
    parser.addoption("--guard-pages", choices=["start", "end"], help=help)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Of a test that is marked `sampled(n)`, only `n` cases run, unless the run is a sweep.

    Hashes of their names choose them, so the choice is the same in every run and every process.
    """
    from support.data import IS_SWEEP

    cases = defaultdict(list)
    for item in items:
        if not IS_SWEEP and (mark := item.get_closest_marker("sampled")):
            cases[item.function, *mark.args].append(item)
    left_out = {
        item
        for (_, count), group in cases.items()
        for item in sorted(group, key=lambda x: hashlib.sha256(x.name.encode()).digest())[count:]
    }
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """The imported modules live to the end, so the collector need not walk them again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # Tests that patch the compiler must see it run, so only the cache's own turn this on.
        patch.setenv("QDIALECT_CACHE", "off")
        yield


@pytest.fixture(scope="session", autouse=True)
def guard_pages(pytestconfig):
    if side := pytestconfig.getoption("--guard-pages"):
        from support.guard_pages import guarding

        with guarding(at_end=side == "end"):
            yield
    else:
        yield


@pytest.fixture
def model_file(tmp_path):
    """Writes the bytes of a model to a file, and returns its path."""

    def write(contents):
        path = tmp_path / ("model.tflite" if contents[4:8] == b"TFL3" else "model.onnx")
        path.write_bytes(contents)
        return path

    return write
