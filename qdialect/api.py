"""The public names. This is the one module of the language that knows the other layers.

It imports them on first use, since LLVM and the model readers are slow to load.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qdialect import control, q, text
from qdialect.builder import Tensor
from qdialect.evaluator import evaluate, trace
from qdialect.files import read_bytes, write_bytes
from qdialect.ir import program, signature
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.attributes import ProfileAttr
from qdialect.ir.errors import Error
from qdialect.ir.io_types import IODataType, IOTypeLike
from qdialect.ir.program import build
from qdialect.ir.rounding import register_rounding
from qdialect.ir.signature import TensorInfo
from qdialect.ir.types import quantized, static, tensor
from qdialect.ir.xdsl_fixes import outside_implicit_builder
from qdialect.ops.elementwise import ArithmeticOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.registration import register_op
from qdialect.profiles.coverage import warn_of_unchecked_ops
from qdialect.profiles.grid import Codes, Grid
from qdialect.profiles.profile import Profile, register_profile
from qdialect.text import to_text

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from qdialect.divergence import Report
    from qdialect.interpreter import QFunctions
    from qdialect.lowering.jit import CompiledFunction
    from qdialect.proofs import Equivalence
else:

    def __getattr__(name: str) -> Any:
        layers = {
            "CompiledFunction": "lowering.jit",
            "Equivalence": "proofs",
            "QFunctions": "interpreter",
            "Report": "divergence",
        }
        if name not in layers:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"qdialect.{layers[name]}"), name)


__all__ = [
    "Accumulator",
    "ArithmeticOp",
    "Codes",
    "CompiledFunction",
    "Equivalence",
    "Error",
    "Grid",
    "IODataType",
    "Profile",
    "QFunctions",
    "Report",
    "Tensor",
    "TensorInfo",
    "accumulators",
    "build",
    "compile",
    "control",
    "costs",
    "diff",
    "equivalent",
    "evaluate",
    "load",
    "new_context",
    "parse",
    "q",
    "quantize",
    "quantized",
    "register_op",
    "register_pass",
    "register_profile",
    "register_rounding",
    "run_passes",
    "save",
    "tensor",
    "to_text",
    "trace",
]

Shapes: TypeAlias = Mapping[str, Sequence[int]] | Sequence[Sequence[int]]
"""The shapes of inputs: by name, or for every input in order."""

_PassT = TypeVar("_PassT", bound=ModulePass)

FORMATS = ("mlir", "tflite", "onnx")

PROOF_TIMEOUT = 120

_IMPORTED = time.time()
"""A source file that is newer than this may not be the one that runs."""


def load(
    path: str | os.PathLike[str],
    *,
    profile: str | None = None,
    shapes: Shapes | None = None,
    raw: bool = False,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    share_cache: bool = False,
) -> ModuleOp:
    """The program in a .mlir, .tflite or .onnx file.

    `profile` chooses the arithmetic of every quantized op, and `shapes` the shapes of inputs.
    With `raw`, TOSA and quant ops, and the dequantize, float op, quantize sandwiches of an .onnx
    file, stay as they are; nor do `q-blocks` and `q-attention` run.
    `inputs` and `outputs` cut a model: the program is its part between the tensors of these names.
    With `share_cache`, a decoder's cache does not grow: the caller gives one that has room.
    An op that a runtime's profile has no checked recipe for causes a warning.
    """
    if (format := format_of(path)) != "onnx" and share_cache:
        raise Error(f"{os.fspath(path)}: only an .onnx file can share its cache")
    if format != "mlir":
        options: dict[str, Any] = {"inputs": inputs, "outputs": outputs, "share_cache": share_cache}
        return read_model(Path(path), format, profile=profile, shapes=shapes, raw=raw, **options)
    if inputs is not None or outputs is not None:
        raise Error(f"{os.fspath(path)}: only a .tflite or an .onnx file can be cut")
    source = text.decode(read_bytes(path), os.fspath(path))
    module = parse(source, filename=os.fspath(path))
    configure(module, profile=profile, shapes=shapes, raw=raw)
    return module


@outside_implicit_builder()
def save(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    """Writes a .mlir, .tflite or .onnx file. After an error, an existing file is as it was.

    If the runtime of a model file may give other bits than `module`, a warning names the first op.
    """
    if not isinstance(module, ModuleOp):
        raise Error(f"expected a module, such as qd.load returns, not {type(module).__name__}")
    format = format_of(path)
    write_bytes(path, to_text(module).encode() if format == "mlir" else to_model(module, format))


def parse(source: str, *, filename: str = "<text>") -> ModuleOp:
    """The verified module that `source` holds, at any stage. Errors name `filename`."""
    if not isinstance(source, str):
        raise Error(f"expected MLIR text, not {type(source).__name__}; qd.load reads files")
    return text.parse(new_context(), source, filename)


@outside_implicit_builder()
def compile(
    module: ModuleOp,
    *,
    threads: int = 1,
    cpu: str = "host",
    input_type: IOTypeLike | None = None,
    output_type: IOTypeLike | None = None,
    cache: bool = True,
    reference: ModuleOp | None = None,
) -> CompiledFunction:
    """The program, at any stage, as native code that is called on numpy arrays.

    `module` stays as it was. `input_type` and `output_type` change the types at the boundary, as
    `q-boundary` does. With `cache`, the code is kept in the user's cache folder for later compiles.
    With a `reference`, a program of q ops, each call is also evaluated on that, and raises if they
    differ.
    """
    from qdialect.lowering import jit

    if input_type is not None or output_type is not None:
        from qdialect.passes.boundary import change_boundary

        program.entry_function(module)
        module = module.clone()
        change_boundary(module, input_type, output_type)
    arguments = module, threads, cpu, _IMPORTED if cache else None
    if reference is None:
        return jit.CompiledFunction(*arguments)
    from qdialect.lowering.jit.checked import CheckedFunction

    return CheckedFunction(reference, *arguments)


@outside_implicit_builder()
def quantize(
    module: ModuleOp,
    calibration: Iterable[Any],
    *,
    method: str = "least-error",
    percentile: float = 99.999,
    activations: str = "static",
    activation_bits: int | str = 8,
    symmetric_activations: bool | None = None,
    weight_bits: int | str = 8,
    symmetric_weights: bool = True,
    per_channel: bool = True,
    block_size: int | None = None,
    power_of_two: bool = False,
    weight_rounding: str = "nearest",
    correct_bias: bool = False,
    layers: Mapping[str | int, Mapping[str, Any]] | None = None,
    keep_float: Iterable[str | int] | str | int = (),
    profile: str | None = None,
    input_type: IOTypeLike | None = None,
    output_type: IOTypeLike | None = None,
    executor: Executor | None = None,
    report: Callable[[dict[str, float]], object] | None = None,
    protect: bool = True,
) -> ModuleOp:
    """A quantized form of a float program. `module` stays as it was.

    `calibration` has a tuple or a dict of arrays for each set of inputs; `executor` may run them.
    `activations` are "static", with ranges that `method` picks ("minmax", "percentile" or
    "least-error"), "dynamic" or "float". `weight_rounding` is "nearest" or "gptq".
    `keep_float` picks ops by op name, node name or index. `layers` picks them likewise, and gives
    them their own values of the options from `activations` to `correct_bias`.
    Inputs and outputs stay float unless `input_type` or `output_type` is given.
    `report`, such as `print`, is called with each layer's signal-to-noise ratio in dB, by name.
    With `protect`, an op whose grid would destroy a tensor stays in float, with a warning.
    """
    from qdialect.passes.quantize import post_training
    from qdialect.passes.quantize.calibration.ranges import Method
    from qdialect.passes.quantize.calibration.sets import checked_sets
    from qdialect.passes.quantize.scheme.options import Precision, Scheme
    from qdialect.passes.quantize.scheme.plan import Plan

    precision = Precision(
        activations=activations,
        activation_bits=activation_bits,
        symmetric_activations=symmetric_activations,
        weight_bits=weight_bits,
        symmetric_weights=symmetric_weights,
        per_channel=per_channel,
        block_size=block_size,
        power_of_two=power_of_two,
        weight_rounding=weight_rounding,
        correct_bias=correct_bias,
    )
    plan = Plan(
        module, Scheme(precision, layers or {}, keep_float, profile, input_type, output_type)
    )
    sets, picking = checked_sets(module, calibration), Method(method, percentile)
    found = post_training.calibrate(plan, sets, picking, protect=protect, executor=executor)
    return post_training.quantize(plan, found, sets, report)


@outside_implicit_builder()
def diff(
    module: ModuleOp,
    inputs: Iterable[Sequence[Any]] | None = None,
    *,
    against: str | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    profile: str | None = None,
    executor: Executor | None = None,
    batch_size: int = 32,
) -> Report:
    """Compares `module` under `profile` with another profile or recorded tensors, as `qdiff` does.

    `inputs` has a tuple of arrays for each run. An `executor` gets `batch_size` runs in each task.
    """
    from qdialect import divergence

    return divergence.diff(
        module, inputs, against=against, profile=profile, executor=executor, batch_size=batch_size
    )


@outside_implicit_builder()
def costs(module: ModuleOp) -> list[dict[str, Any]]:
    """The rows of `qopt --cost`: each op's multiply-adds, divisions and bytes."""
    from qdialect.passes.analysis import cost

    return [row._asdict() for row in cost.costs(module)]


@outside_implicit_builder()
def accumulators(module: ModuleOp, inputs: Iterable[Any] = ()) -> list[dict[str, Any]]:
    """The rows of `qopt --accumulator-bits`: the range and the bits that each integer sum needs.

    `inputs` has a tuple of arrays for each run. The rows then also say what was observed on those.
    """
    from qdialect.passes.analysis import accumulators

    return [row.to_dict() for row in accumulators.accumulators(module, inputs)]


@outside_implicit_builder()
def equivalent(a: ModuleOp, b: ModuleOp, *, timeout: float = PROOF_TIMEOUT) -> Equivalence:
    """Whether `b` gives the bits of `a` on every input that `a` accepts.

    The verdict is "proved", "refuted" with a counterexample, or "sampled" if neither was found
    within about `timeout` seconds.
    """
    from qdialect import proofs

    return proofs.equivalent(a, b, timeout)


@outside_implicit_builder()
def run_passes(module: ModuleOp, passes: str | ModulePass | Sequence[str | ModulePass]) -> ModuleOp:
    """A new module: `module` after `passes`, which are written as for `qopt -p`, or are objects."""
    from qdialect.lowering import pass_manager

    return pass_manager.run_passes(new_context(), module, passes)


def register_pass(pass_class: type[_PassT]) -> type[_PassT]:
    """Makes a pass known to `qopt -p` by its name."""
    from qdialect import passes

    return passes.register_pass(pass_class)


# The steps of `load`, which the tools also take one by one.


def new_context() -> Context:
    """A context that knows the dialects of every stage, and all others of xDSL and its plugins."""
    from xdsl.universe import Universe

    from qdialect.lowering.dialects import register_lowered_dialects

    context = text.language_context()
    register_lowered_dialects(context)
    context.register_dialect("tosa", lambda: import_module("qdialect.tosa.ops").TOSA)
    others = Universe.get_multiverse().all_dialects
    for name in others.keys() - context.registered_dialect_names:
        context.register_dialect(name, others[name])
    return context


def format_of(path: str | os.PathLike[str]) -> str:
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in FORMATS:
        raise Error(f"{os.fspath(path)}: expected a .mlir, .tflite or .onnx file")
    return format


def to_model(module: ModuleOp, format: str) -> bytes:
    from qdialect import exporters

    return exporters.to_model(module, format)


def read_model(
    path: Path,
    format: str,
    *,
    profile: str | None,
    shapes: Shapes | None,
    raw: bool,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    share_cache: bool = False,
) -> ModuleOp:
    """The program in a model file, as its runtime would run it."""
    from qdialect import frontends

    cut = {"inputs": inputs, "outputs": outputs}
    if format == "tflite":
        # LiteRT runs the operators of a file as they are stored; it fuses no sandwich.
        module = frontends.read_tflite(path, profile=profile, shapes=shapes, **cut)
    else:
        module = frontends.read_onnx(
            path, profile=profile, shapes=shapes, share_cache=share_cache, **cut
        )
        if not raw:
            from qdialect.passes.attention import AttentionPass, has_products_of_codes
            from qdialect.passes.blocks import BlocksPass
            from qdialect.passes.quantize import QuantizePass

            BlocksPass().apply(Context(), module)
            QuantizePass().apply(Context(), module)
            if has_products_of_codes(module):
                AttentionPass().apply(Context(), module)
    warn_of_unchecked_ops(module)
    return module


def configure(
    module: ModuleOp, *, profile: str | None, shapes: Shapes | None, raw: bool = False
) -> None:
    """Gives a parsed module the q ops, profile and input shapes that a model's reader would."""
    if not raw and any(op.dialect_name() == "tosa" for op in module.walk()):
        from qdialect.passes.tosa.importing import import_tosa

        import_tosa(module, shapes)
    if not raw and any(op.dialect_name() == "quant" for op in module.walk()):
        from qdialect.passes.declutter.casts import convert_quant_casts

        convert_quant_casts(module)
    if profile is not None:
        attribute = ProfileAttr.checked(profile)
        for op in module.walk():
            if isinstance(op, ProfiledOp) and op.is_quantized:
                op.profile = attribute
    if shapes:
        from qdialect.passes.specialize import specialize

        function = program.entry_function(module)
        specialize(function, _in_order(shapes, signature.inputs_of(function)))
    warn_of_unchecked_ops(module)


def _in_order(shapes: Shapes, inputs: Sequence[TensorInfo]) -> list[tuple[int, ...]]:
    """A fixed shape for each input. One that `shapes` does not name keeps its own."""
    from qdialect.frontends.shapes import given_shapes

    given = given_shapes([info.name for info in inputs], shapes)
    chosen = [info.shape if shape is None else shape for info, shape in zip(inputs, given)]
    if missing := [info.name for info, shape in zip(inputs, chosen) if None in shape]:
        raise Error(f"give a shape for every input with open sizes, also for {missing}")
    return list(map(static, chosen))
