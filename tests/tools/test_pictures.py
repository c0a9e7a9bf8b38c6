"""Pictures as inputs, and classes as results."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import qdialect as qd
from qdialect.tools.common import tflite_metadata
from support.data import data_path

Image = pytest.importorskip("PIL.Image")
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)


@pytest.fixture
def seen(qrun):
    """The array that a program of this input type gets for a picture."""

    def run(shape, element, *arguments, path="p.png"):
        Path("same.mlir").write_text(qd.to_text(qd.build(lambda x: x, qd.tensor(shape, element))))
        outcome = qrun("same.mlir", path, "-o", "out.npz", *arguments)
        assert outcome.status == 0, outcome.err
        return np.load("out.npz")["output0"], outcome.err

    Image.fromarray(PIXELS).save("p.png")
    return run


def test_pixels_fill_the_codes_of_a_byte(seen):
    assert np.array_equal(seen([1, 5, 6, 3], "uint8")[0][0], PIXELS)
    codes, err = seen([None, None, None, 3], qd.quantized("int8", 0.1, 4))
    assert (np.array_equal(codes[0], PIXELS.astype(int) - 128), err) == (True, "")
    assert seen([1, 10, 4, 1], "uint8")[0].shape == (1, 10, 4, 1)


def test_a_guess_at_the_normalization_is_told(seen):
    reals, err = seen([1, 3, 5, 6], "float32")
    wanted = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(reals[0].transpose(1, 2, 0), wanted, atol=1e-5)
    assert "assuming --mean 123.675,116.28,103.53" in err
    reals, err = seen([5, 6, 3], "float32")
    assert np.array_equal(reals, np.float32(PIXELS / 255)) and "--std 255" in err


def test_a_given_normalization_is_quantized(seen):
    codes, err = seen([5, 6, 3], qd.quantized("int16", 0.25, 7), "--mean", "1,2,3", "--std", "2")
    assert (np.array_equal(codes, 2 * (PIXELS.astype(int) - [1, 2, 3]) + 7), err) == (True, "")


def test_pictures_as_people_save_them(seen):
    def read(image, name, **options):
        image.save(name, **options)
        return seen([None, None, 3], "uint8", path=name)[0]

    (exif := Image.Exif())[0x0112] = 6  # The camera was held upright.
    assert np.array_equal(read(Image.fromarray(np.rot90(PIXELS)), "a.png", exif=exif), PIXELS)
    gray = PIXELS[..., 0]
    assert np.array_equal(read(Image.fromarray(gray * np.uint16(257)), "b.PNG")[..., 1], gray)
    assert (read(Image.new("RGBA", (2, 2), (9, 9, 9, 0)), "c.png") == 255).all()
    red = Image.new("RGB", (8, 8), "red")
    assert (read(red.convert("P"), "d.png") == [255, 0, 0]).all()
    assert abs(read(red.convert("CMYK"), "e.jpeg") - np.array([255, 0, 0])).max() < 3


def test_mistakes(qrun, seen, monkeypatch):
    seen([5, 6, 3], "uint8")
    Path("cut.png").write_bytes(Path("p.png").read_bytes()[:80])
    Path("text.jpg").write_text("<html>")
    for name in ("cut.png", "text.jpg"):
        assert f"{name}: not a complete JPEG or PNG file" in qrun("same.mlir", name).message
    assert "absent.jpg: No such file" in qrun("same.mlir", "absent.jpg").message
    assert "3 channel(s)" in qrun("same.mlir", "p.png", "--mean", "1,2").message
    assert "--std cannot be 0" in qrun("same.mlir", "p.png", "--std", "0").message
    assert "has the shape [2, 3]" in qrun("add.tflite", "p.png", "p.png").message
    assert "takes 2 inputs" in qrun("add.tflite", "p.png").message
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "qdialect[images]" in qrun("same.mlir", "p.png").message


def test_the_best_classes_have_their_labels(qrun):
    scores = qd.tensor([None, 3], qd.quantized("int8", 0.5, 1))
    Path("m.mlir").write_text(qd.to_text(qd.build(lambda x: x, scores)))
    Path("labels.txt").write_bytes("\ufeffant\r\nb\x1bee\r\ncat\r\n\r\n".encode())
    np.save("x.npy", np.int8([3, 9, -1]))
    lines = qrun("m.mlir", "x.npy", "--labels", "labels.txt").text.splitlines()
    wanted = [["4", "1", r"b\x1bee"], ["1", "0", "ant"], ["-1", "2", "cat"]]
    assert [line.split() for line in lines[1:]] == wanted
    np.save("x.npy", np.int8([[3, 9, -1], [5, 1, 1]]))
    assert len(qrun("m.mlir", "x.npy").text.splitlines()) == 1
    assert qrun("m.mlir", "x.npy", "--top", "1").text.split()[-4:] == ["row", "1:", "2", "0"]
    Path("labels.txt").write_text("ant\n")
    assert "1 labels for 3 classes" in qrun("m.mlir", "x.npy", "--labels", "labels.txt").message


def test_labels_are_found_in_the_model(qrun):
    with zipfile.ZipFile("add.tflite", "a") as archive:
        archive.writestr("notes.txt", "none")
        archive.writestr("labels.txt", "x\ny\nz\n")
    np.save("a.npy", np.int8([[1, 5, 1], [1, 1, 7]]))
    assert qrun("add.tflite", "a.npy", "a.npy", "--top", "1").text.split()[-1] == "z"


def test_a_photo_is_classified(qrun):
    model = str(data_path("models/mobilenet_v1_0.25_128_quant.tflite"))
    for name, photo in zip(("bird.jpg", "cat.jpg"), np.load(data_path("models/photos_224.npy"))):
        Image.fromarray(photo).resize((400, 300)).save(name)
    lines = qrun(model, "bird.jpg", "cat.jpg").text.splitlines()
    assert (len(lines), lines[7], lines[9].endswith(" cat")) == (14, "cat.jpg:", True)
    assert tflite_metadata.stated_normalization(model, 0) == ((127.5,), (127.5,))
    assert tflite_metadata.stated_normalization(model, 1) is None
