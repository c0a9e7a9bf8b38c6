"""Makes every run repeatable, and keeps it off the network and out of the user's cache."""

import os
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


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # Tests that patch the compiler must see it run, so only the cache's own turn this on.
        patch.setenv("QDIALECT_CACHE", "off")
        yield


@pytest.fixture
def model_file(tmp_path):
    """Writes the bytes of a model to a file, and returns its path."""

    def write(contents):
        path = tmp_path / ("model.tflite" if contents[4:8] == b"TFL3" else "model.onnx")
        path.write_bytes(contents)
        return path

    return write
