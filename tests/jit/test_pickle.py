import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_a_pickle_keeps_the_program_and_its_options():
    module = qd.load(EXAMPLES / "float_add_recip.mlir")
    run = qd.compile(module, threads=2, cpu="generic", output_type="float32", cache=False)
    again = pickle.loads(pickle.dumps(run))
    assert (again.inputs, again.outputs) == (run.inputs, run.outputs)
    assert again.__reduce__()[1][1:] == (2, "generic", False)
    inputs = np.arange(-50, 50, dtype=np.int8), np.arange(100, dtype=np.uint8)
    for other in (again, copy.deepcopy({"run": run})["run"]):
        np.testing.assert_array_equal(other(*inputs), run(*inputs), strict=True)


def test_the_host_is_detected_where_the_pickle_is_loaded():
    run = qd.compile(qd.build(lambda x: qd.q.reduce_max(x, 0), qd.tensor([None, 3], "int8")))
    data = pickle.dumps(run)
    assert b"host" in data
    assert pickle.loads(data)([[1, 5, 3], [4, 2, 0]]).tolist() == [4, 5, 3]


WRITE = """import pickle, sys, custom_op, qdialect as qd
module = qd.build(lambda x: qd.q.apply("my.softsign", x), qd.tensor([2], "float32"))
sys.stdout.buffer.write(pickle.dumps(qd.compile(module)))"""
READ = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([1, -3]).tolist())"


def test_another_process_imports_the_extension():
    path = os.pathsep.join(filter(None, [str(EXAMPLES), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path}
    data = subprocess.check_output([sys.executable, "-c", WRITE], env=environment)
    output = subprocess.check_output([sys.executable, "-c", READ], input=data, env=environment)
    assert output.strip() == b"[0.5, -0.75]"
    with pytest.raises(qd.Error, match="needs the extension custom_op"):
        pickle.loads(data)
