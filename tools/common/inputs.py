"""The options that say which inputs a program is run on."""

import argparse
import math
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from qdialect import array_files
from qdialect.ir import signature
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.signature import TensorInfo
from qdialect.lowering.interface import lowered_functions, signature_function
from qdialect.tools.common import cli, images, tflite_metadata
from qdialect.tools.common.tensor_keys import TensorKeys

FILES = "an .npy, .jpg or .png file for each input, or one .npz by name"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--random", type=cli.at_least(1), metavar="N", help="add N seeded random sets of inputs")
    add("--mean", type=_numbers, metavar="R,G,B", help="subtract this from a picture's pixels")
    add("--std", type=_numbers, metavar="R,G,B", help="and then divide them by this")


def _numbers(argument: str) -> tuple[float, ...]:
    try:
        if all(map(math.isfinite, numbers := tuple(map(float, argument.split(","))))):
            return numbers
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected numbers with commas, not {argument!r}")


def given_sets(
    paths: Sequence[str], module: ModuleOp, options: argparse.Namespace
) -> list[list[Array]]:
    """The sets of inputs in these files. For a program of one input, each picture is a set."""
    infos = signature.inputs_of(signature_function(module))
    if not any(map(images.is_image, paths)):
        if options.mean or options.std:
            raise Error("--mean and --std are for pictures; an array is taken as it is")
        is_model = _is_model(options.file) and not lowered_functions(module)
        rename = TensorKeys(options.file, module).name_for if is_model else str
        return array_files.read_input_sets(paths, infos, rename) if paths else []
    groups = [[path] for path in paths] if len(infos) == 1 else [paths]
    if len(groups[0]) != len(infos):
        raise Error(f"the program takes {len(infos)} inputs, not {len(paths)}")
    normalizations: dict[int, images.Normalization | None] = {}

    def read(position: int, path: str) -> Array:
        if images.is_image(path):
            if position not in normalizations:
                normalizations[position] = _normalization(options, position, infos[position])
            return images.read_image(path, infos[position], normalizations[position])
        if isinstance(array := array_files.read(path), dict):
            raise Error(f"{path}: beside a picture, give an .npy file for each other input")
        return array

    arrays = ([read(*entry) for entry in enumerate(group)] for group in groups)
    return [inputs for given in arrays for inputs in array_files.split_input_sets(given, infos)]


def _normalization(
    options: argparse.Namespace, position: int, info: TensorInfo
) -> images.Normalization | None:
    if options.std and not all(options.std):
        raise Error("--std cannot be 0")
    if options.mean or options.std:
        return images.Normalization(options.mean or (0,), options.std or (1,))
    if images.takes_pixels(info):
        return None
    is_own_input = _is_model(options.file) and not options.cut_inputs
    if is_own_input and (stated := tflite_metadata.stated_normalization(options.file, position)):
        return stated
    guess = images.usual_normalization(info)
    cli.warn(f"the model does not say how to scale pixels for {info.name!r}; assuming {guess}")
    return guess


def _is_model(path: str) -> bool:
    return path.lower().endswith((".tflite", ".onnx"))
