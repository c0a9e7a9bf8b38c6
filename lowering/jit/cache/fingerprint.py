"""Digests of all that compiled code depends on: the program, the compiler and the machine."""

import functools
import hashlib
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import ml_dtypes
import numpy as np
import xdsl
from xdsl.ir import Attribute, Data, Operation, ParametrizedAttribute, SSAValue

from qdialect import dialect
from qdialect.dialect import BUILT_IN_PROFILES
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.attributes import Elements, ProfileAttr, RoundingAttr
from qdialect.ir.types import Quantization
from qdialect.lowering.host import may_use_amx
from qdialect.profiles.profile import PROFILES


class _ForeignError(Exception):
    """The program depends on code that no digest covers."""


@functools.cache
def _sources() -> list[Path]:
    package = Path(dialect.__file__).resolve().parent
    compiler = Path(__file__).resolve().parents[3]
    folders = (package, compiler / "passes", compiler / "lowering")
    return sorted({path for folder in folders for path in folder.rglob("*.py")}, key=str)


def sources_predate(moment: float) -> bool:
    """Whether the sources on disk are still those that a process imports from `moment` on."""
    try:
        return max(path.stat().st_mtime for path in _sources()) <= moment
    except (OSError, ValueError):
        return False


@functools.cache
def toolchain() -> str:
    """Of the compiler and the host. The host and a CPU's name decide the target between them."""
    features = ""
    with suppress(RuntimeError):
        features = llvm.get_host_cpu_features().flatten()
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), sorted(features.split(","))
    # This also asks for the permission that the cached code needs.
    abilities = may_use_amx()
    versions = [str(package.__version__) for package in (xdsl, llvmlite, np, ml_dtypes)]
    python = sys.version, object.__basicsize__, tuple.__basicsize__
    digest = hashlib.sha256(
        repr((host, abilities, versions, llvm.llvm_version_info, python)).encode()
    )
    for path in _sources():
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


def fingerprint(program: Operation, *options: str | int) -> str | None:
    """`None` if a user's op, rounding or profile has a say in the program's code."""
    try:
        # A user can add a recipe to a built-in profile, which ops use without naming it.
        for name in BUILT_IN_PROFILES:
            for recipe in PROFILES[name].recipes.values():
                _require_ours(recipe)
        return digest_of((options, *_structure(program)))
    except (_ForeignError, KeyError):  # The program may use a value that it does not define.
        return None


def digest_of(item: object) -> str | None:
    """Of the compiler, and of tuples of numbers, texts and attributes, unless one is a user's."""
    try:
        return _digest((toolchain(), item)).hex()
    except _ForeignError:
        return None


def _digest(item: object) -> bytes:
    digest = hashlib.sha256()
    for piece in _pieces(item):
        digest.update(len(piece).to_bytes(8))
        digest.update(piece)
    return digest.digest()


def _require_ours(code: Any) -> None:
    while isinstance(code, functools.partial):
        code = code.func
    if not str(getattr(code, "__module__", "")).startswith(("qdialect.", "xdsl.")):
        raise _ForeignError


def _structure(program: Operation) -> Iterator[bytes]:
    """A text that refers to attributes by their numbers, and then each distinct attribute."""
    numbers: dict[SSAValue, int] = {}
    by_address: dict[int, int] = {}
    by_content: dict[bytes, int] = {}
    lines = []

    def number(attribute: Attribute) -> int:
        # Not by `==`, for which 0.0 may be -0.0.
        if (address := id(attribute)) not in by_address:
            by_address[address] = by_content.setdefault(_digest(attribute), len(by_content))
        return by_address[address]

    for op in program.walk():
        _require_ours(type(op))
        blocks = [block for region in op.regions for block in region.blocks]
        defined = [*op.results, *(argument for block in blocks for argument in block.args)]
        for value in defined:
            numbers[value] = len(numbers)
        operands = [numbers[operand] for operand in op.operands]
        layout = [[(len(b.args), len(b.ops)) for b in region.blocks] for region in op.regions]
        named = [
            [(name, number(entries[name])) for name in sorted(entries)]
            for entries in (op.properties, op.attributes)
        ]
        lines.append((op.name, operands, [number(v.type) for v in defined], layout, named))
    yield ascii(lines).encode()
    yield from by_content


def _pieces(item: Any) -> Iterator[Any]:
    """Byte strings that determine `item`. Weights and scales are never turned into text."""
    if isinstance(item, RoundingAttr):
        _require_ours(item.function)
    elif isinstance(item, ProfileAttr) and PROFILES[item.data].name not in BUILT_IN_PROFILES:
        raise _ForeignError
    yield type(item).__name__.encode()
    match item:
        case str() | int() | None | Enum() | np.dtype():
            yield ascii(item).encode()
        case bytes():
            yield item
        case float():
            yield struct.pack("d", item)
        case tuple():
            yield len(item).to_bytes(8)
            for part in item:
                yield from _pieces(part)
        case Elements():
            yield from _pieces(item.key)
        case Quantization():
            lists = {"scales": np.array(item.scales), "zero_points": np.array(item.zero_points)}
            yield from _pieces(vars(item) | {name: a.tobytes() for name, a in lists.items()})
        case Accumulator():
            yield from _pieces(vars(item))
        case Data():
            yield from _pieces(item.data)
        case ParametrizedAttribute():
            yield from _pieces(tuple(item.parameters))
        case Mapping():
            yield from _pieces(tuple(sorted(item.items())))
        case _:
            raise _ForeignError
