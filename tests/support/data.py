"""Finds the models and recorded results that are kept outside the repository."""

import os
from pathlib import Path

import pytest


def data_path(relative):
    """A file or folder under QDIALECT_TEST_DATA. Without it the test skips, but in CI it fails."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if not (root := os.environ.get("QDIALECT_TEST_DATA")):
        give_up(f"needs {relative}: set QDIALECT_TEST_DATA to the folder of models/ and goldens/")
    if not (path := Path(root, relative)).exists():
        give_up(f"{path} is missing")
    return path
