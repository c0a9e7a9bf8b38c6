"""Writes the references of ops, passes and model operators from their definitions: `make docs`."""

import dataclasses
import inspect
import re
import runpy
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xdsl.irdl import AttrConstraint, OptionalDef, PropertyDef, RangeOf, VariadicDef

import qdialect as qd
from qdialect import lowering, passes
from qdialect.dialect import BUILT_IN_PROFILES
from qdialect.frontends import onnx, tflite
from qdialect.frontends.operators import Converters
from qdialect.ir import dtypes
from qdialect.ir.segments import SEGMENTS, layout_of
from qdialect.ops import constraints
from qdialect.ops.base import OPS, QOp
from qdialect.ops.fused import FusedOp, YieldOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.ops.properties import as_python, kinds_of
from qdialect.profiles.profile import ANY_OP, PROFILES

NOTICE = "<!-- Written by `make docs` from the definitions. Change those, not this page. -->"

OPS_INTRODUCTION = """\
[The language](language.md) has the types and the syntax, and [Numerics](numerics.md) the recipes.
The classes are in `qdialect.ops`; [Using it from xDSL](xdsl.md) shows them at work. Every op but
the last two has one result, called `result`. The examples show floats to four digits.

- An op with **recipes** also takes quantized tensors and a `profile` property. The profiles that
  are listed have a recipe of their own; the others inherit one.
- A **scaled** operand `x` may be followed by the operands `x_scale` and `x_zero_point`. Such an op
  may also end with `result_scale` and `result_zero_point`.
- **Plain types** are listed where all inputs and the result share one type.
- An **error bound** is how far an f32 result may lie from the true one."""

PASSES_INTRODUCTION = """\
`qopt -p` takes these, separated by commas, with options in braces:
`-p 'q-declutter{relaxed=true},q-legalize'`. [Architecture](architecture.md#stages) has their order,
and [Tools](tools.md#passes) what the rewrites cover."""

FAMILIES = {
    "casts": "Constants and conversions",
    "quant": "Upstream's casts",
    "requant": "Fixed point",
    "arithmetic": "Arithmetic",
    "activations": "Activations",
    "functions": "Other functions",
    "bitwise": "Bits, choices and tables",
    "movement": "Movement",
    "indexing": "Indexing",
    "sized": "Sizes as formulas",
    "reductions": "Reductions",
    "normalization": "Normalization",
    "sliding": "Windows",
    "pooling": "Pooling",
    "resizing": "Resizing",
    "products": "Convolution and matmul",
    "blocks": "Products in blocks",
    "attention": "Attention",
    "recurrent": "Steps of an LSTM",
}
"""Headings for the modules under qdialect/ops/. Any other module is headed by its name."""

ELEMENTS = {
    "floats": constraints.FLOAT_TENSOR,
    "integers": constraints.INTEGER_TENSOR,
    "i32 or i64": constraints.INDEX_TENSOR,
    "i1": constraints.BOOL_TENSOR,
}

example = runpy.run_path(str(Path(__file__).with_name("op_examples.py")))["example"]

TYPE_GROUPS = {"integers": dtypes.INTEGERS, "floats": dtypes.FLOATS, "i1": {dtypes.BOOL}}


def is_built_in(definition: type) -> bool:
    return definition.__module__.startswith("qdialect.")


def description(definition: type) -> str:
    assert definition.__doc__, f"{definition.__name__} needs a docstring"
    return inspect.cleandoc(definition.__doc__)


def describe_operands(op: type[QOp]) -> str:
    declared, layout = dict(op.get_irdl_definition().operands), layout_of(op)

    def describe(name: str) -> str:
        operand = declared[name]
        notes = [words for words, kind in ELEMENTS.items() if operand.constr in ranges_of(kind)]
        if isinstance(operand, VariadicDef):
            notes.append("optional" if isinstance(operand, OptionalDef) else "one or more")
        if name in layout.scaled:
            notes.append("scaled")
        return f"`{name}`" + (f" ({', '.join(notes)})" if notes else "")

    return ", ".join(map(describe, layout.inputs)) or "none"


def ranges_of(constraint: AttrConstraint) -> tuple[Any, ...]:
    return RangeOf(constraint).of_length(1), RangeOf(constraint)


def describe_property(name: str, definition: PropertyDef) -> str:
    kinds = re.sub(r" such as .*", "", kinds_of(definition.constr))
    if definition.default_value is not None:
        kinds += f", by default `{as_python(definition.default_value)}`"
    return f"`{name}`: {kinds}" + (", optional" if isinstance(definition, OptionalDef) else "")


def plain_types(accepted: frozenset[dtypes.DType]) -> str:
    groups = {name: group for name, group in TYPE_GROUPS.items() if group <= accepted}
    others = sorted(str(dtypes.to_type(dtype)) for dtype in accepted.difference(*groups.values()))
    return ", ".join([*groups, *others])


def facts(op: type[QOp]) -> Iterator[str]:
    yield f"Class: `{op.__name__}`"
    yield f"Operands: {describe_operands(op)}"
    for name, definition in op.get_irdl_definition().properties.items():
        if name not in ("profile", SEGMENTS):
            yield f"Property {describe_property(name, definition)}"
    if accepted := getattr(op, "ACCEPTS", None):
        yield f"Plain types: {plain_types(accepted)}"
    if op.ULPS:
        yield f"Error bound: {op.ULPS} ulp{'' if op.ULPS == 1 else 's'}"
    if issubclass(op, ProfiledOp):
        having = [p for p in BUILT_IN_PROFILES if {op.name, ANY_OP} & PROFILES[p].recipes.keys()]
        yield f"Recipes: {', '.join(f'`{profile}`' for profile in having)}"


def op_blocks() -> Iterator[str]:
    yield from ("# Ops", NOTICE, OPS_INTRODUCTION)
    families: dict[str, list[type[QOp]]] = {family: [] for family in FAMILIES}
    for op in sorted(filter(is_built_in, OPS.values()), key=lambda op: op.__module__):
        families.setdefault(op.__module__.removeprefix("qdialect.ops."), []).append(op)
    for family, ops in families.items():
        yield f"## {FAMILIES.get(family, family.replace('_', ' ').capitalize())}"
        for op in ops:
            yield from (f"### `{op.name}`", description(op))
            yield "\n".join(f"- {fact}" for fact in facts(op))
            yield "\n".join(["```text", *example(op), "```"])
    yield "## Loops"
    for structural in (FusedOp, YieldOp):
        yield from (f"### `{structural.name}`", description(structural))
        operands = (f"`{name}`" for name, _ in structural.get_irdl_definition().operands)
        yield f"- Class: `{structural.__name__}`\n- Operands: {', '.join(operands)} (any number)"
    module = qd.build(lambda a, b: -(a + b), *[qd.tensor([4], "int8")] * 2)
    lines = qd.to_text(qd.run_passes(module, "q-fuse")).splitlines()[2:-3]
    yield "\n".join(["```text", textwrap.dedent("\n".join(lines)), "```"])


def option_row(field: dataclasses.Field[Any]) -> str:
    words = {"str": "string", "int": "integer", "bool": "`true` or `false`"}
    kind = " or ".join(words[word] for word in re.findall("str|int|bool", str(field.type)))
    if "tuple" in str(field.type):
        kind = f"list, each a {kind}"
    default = "none" if field.default in (None, "", ()) else f"`{str(field.default).lower()}`"
    return f"| `{field.name}` | {kind} | {default} |"


def pass_blocks() -> Iterator[str]:
    yield from ("# Passes", NOTICE, PASSES_INTRODUCTION)
    for load in (*passes.PASSES.values(), *lowering.PASSES.values()):
        if is_built_in(step := load()):
            yield from (f"## `{step.name}`", description(step))
            if rows := [option_row(field) for field in dataclasses.fields(step)]:
                yield "\n".join(["| Option | Value | Default |", "|---|---|---|", *rows])


def operator_blocks(converters: Converters) -> Iterator[str]:
    """The operators of a model format, by the modules of their converters."""
    families: dict[str, list[str]] = {}
    for name in converters:
        families.setdefault(converters[name].__module__.rpartition(".")[2], []).append(name)
    yield f"{sum(map(len, families.values()))} operators can be read."
    rows = (
        f"| {family.replace('_', ' ').capitalize()} | {', '.join(sorted(names, key=dots_last))} |"
        for family, names in sorted(families.items())
    )
    yield "\n".join(["| Family | Operators |", "|---|---|", *rows])


def dots_last(name: str) -> tuple[bool, str]:
    return "." in name, name


def onnx_blocks() -> Iterator[str]:
    yield from ("# ONNX operators", NOTICE, *operator_blocks(onnx.Reader.CONVERTERS))
    yield "[ONNX models](onnx.md#operators) has their limits."


def tflite_blocks() -> Iterator[str]:
    converters = tflite.Reader.CONVERTERS
    names: dict[Any, list[str]] = {}
    for name in sorted(converters):
        names.setdefault(converters[name], []).append(name)
    yield from ("# .tflite operators", NOTICE)
    yield f"{len(list(converters))} operators can be read. [.tflite files](tflite.md) has the rest."
    rows = (f"| {', '.join(group)} | {description(each)} |" for each, group in names.items())
    yield "\n".join(["| Operator | Tensors and options |", "|---|---|", *rows])


def pages() -> dict[str, str]:
    blocks = {"ops.md": op_blocks(), "passes.md": pass_blocks(), "onnx-operators.md": onnx_blocks()}
    blocks["tflite-operators.md"] = tflite_blocks()
    return {name: "\n\n".join(parts) + "\n" for name, parts in blocks.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
