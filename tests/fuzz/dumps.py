"""Damaged dumps of a board, for `qdiff` to compare with a small model."""

import contextlib
import io
import random
import zipfile

import numpy as np
from fuzz.mutations import mutated_bytes

from qdialect.tools import qdiff
from support.data import random_codes
from support.tflite_writer import Operator, Tensor, options, write

SHAPES = {"x": (1, 6), "w": (4, 6), "sums": (1, 4), "reals": (1, 4)}
KEYS = [*SHAPES, "0", "1", "2", "3", "t2", "tensor_003", "9" * 30, "-1", "", "é\n", "../x", "x.npy"]
DTYPES = ["i1", "u1", "i2", ">i2", "i4", "i8", "f2", "f4", ">f4", "f8", "?", "c8", "U2", "S3", "V4"]


def model():
    x, sums = (Tensor(SHAPES[name], "int8", 0.5, 1, name=name) for name in ("x", "sums"))
    w = Tensor(SHAPES["w"], "int8", 0.01, data=random_codes(0, "int8", SHAPES["w"]), name="w")
    reals = Tensor(SHAPES["reals"], "float32", name="reals")
    dense = Operator("FULLY_CONNECTED", [x, w, None], [sums], options("FullyConnected"))
    return write([dense, Operator("DEQUANTIZE", [sums], [reals])])


def reformed(rng, array):
    forms = [
        lambda: array.ravel(),
        lambda: array.ravel()[: rng.randrange(9)],
        lambda: np.frombuffer(array.tobytes(), np.uint8),
        lambda: np.void(array.tobytes()),
        lambda: np.stack([array] * rng.randint(1, 3)),
        lambda: np.resize(array, [rng.randrange(5) for _ in range(rng.randrange(4))]),
        lambda: np.asfortranarray(array.T),
        lambda: array.astype(rng.choice(DTYPES)),
        lambda: np.full(array.shape, rng.choice([np.nan, np.inf, 1e38, 0.5])).astype(array.dtype),
        lambda: np.zeros(array.shape, [("a", "i1"), ("b", "f4")]),
    ]
    with contextlib.suppress(TypeError, ValueError), np.errstate(all="ignore"):
        return np.asarray(rng.choice(forms)())
    return array


def damaged(rng):
    runs = rng.choice([(), (), (2,)])
    arrays = {
        name: random_codes(rng.getrandbits(8), "int8", shape if name == "w" else runs + shape)
        for name, shape in SHAPES.items()
    }
    arrays["reals"] = arrays["reals"] / np.float32(2)
    for _ in range(rng.randint(1, 3)):
        name, action = rng.choice(list(arrays)), rng.random()
        if action < 0.6:
            arrays[name] = reformed(rng, arrays[name])
        elif action < 0.85:
            arrays[rng.choice(KEYS)] = arrays.pop(name)
        elif len(arrays) > 1:
            del arrays[name]
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            np.save(member := io.BytesIO(), array)
            contents = member.getvalue()
            contents = mutated_bytes(rng, contents) if rng.random() < 0.05 else contents
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), contents)
    return mutated_bytes(rng, stream.getvalue()) if rng.random() < 0.1 else stream.getvalue()


def cases(seed, corpus=()):
    rng = random.Random(seed)
    while True:
        yield damaged(rng)


def exercise(path, compiles=True):
    """`qdiff` compiles nothing, so `compiles` chooses between the forms of its report."""
    (source := path.with_name("model.tflite")).write_bytes(model())
    report = ["--json", "--html", str(path.with_name("report.html"))] if compiles else []
    out, err = (io.TextIOWrapper(io.BytesIO()) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = qdiff.main([str(source), "--against", str(path), *report])
    return ["equal", "different", "refused"][status]
