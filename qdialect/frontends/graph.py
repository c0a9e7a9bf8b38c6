"""What reading a model involves in any format: walking its graph, and saying where it is wrong."""

import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block
from xdsl.transforms.dead_code_elimination import dce

from qdialect import builder
from qdialect.builder import Tensor, building, placed
from qdialect.frontends import allowance
from qdialect.ir import dtypes, limits, program, types
from qdialect.ir.attributes import check_known
from qdialect.ir.errors import Error, LocatedError
from qdialect.ir.locations import Node, node_of, set_node
from qdialect.ir.types import Shape
from qdialect.ops.base import QOp
from qdialect.profiles.profile import PROFILES

Shapes: TypeAlias = Mapping[str, Sequence[int | None]] | Sequence[Sequence[int | None]] | None
"""Shapes to use in place of the stored ones: by input name, or for every input in order."""

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Builds an operator's ops from its node and its inputs. The last op gives its output."""

_KeyT = TypeVar("_KeyT", bound=Hashable)
_ConverterT = TypeVar("_ConverterT", bound=Converter)

_LONGEST_WORD = 120
_LONGEST_MESSAGE = 500


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Starts the message of any error within by naming `place`."""
    try:
        yield
    except Error as error:
        message = str(error)
        raise LocatedError(
            message if message.startswith(f"{place}: ") else f"{place}: {message}"
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Around all work on one model. Any error is one short line, whatever the file holds."""
    try:
        with allowance.for_one_model():
            yield
    except Error as error:
        line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in _shortened(str(error)))
        raise LocatedError(f"{path}: {_elided(line, _LONGEST_MESSAGE)}") from None


def _shortened(message: str) -> str:
    """Long names go first, so that what is said of them stays."""
    words = re.sub(r"\S+", lambda word: _elided(word[0], _LONGEST_WORD), message)
    return _elided(words, _LONGEST_MESSAGE)


def _elided(text: str, most: int) -> str:
    kept = (most - len("...")) // 2
    return text if len(text) <= most else f"{text[:kept]}...{text[-kept:]}"


def read_bytes(path: Path) -> bytes:
    try:
        contents = Path(path).read_bytes()
    except OSError as error:
        raise Error(error.strerror) from None
    allowance.grant(path, len(contents))
    return contents


def as_text(name: str | bytes) -> str:
    """A name from the file. Bytes that are not UTF-8 become escapes, so names stay distinct."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def evaluated(op: QOp) -> Tensor:
    """The result of a primitive on constants."""
    result = Tensor(op.result)
    allowance.spend_on_array(result.shape, result.dtype)
    with np.errstate(all="ignore"):
        elements = op.evaluate(*map(builder.constant_of, op.operands))
    return builder.constant(elements.copy(), result.element)


def integers_of(x: Tensor, role: str) -> list[int]:
    """The elements of an input that decides a shape."""
    if x.constant is None or x.dtype not in dtypes.INTEGERS:
        raise Error(f"the {role} must be constant integers")
    allowance.spend(allowance.NUMBER_BYTES * x.constant.size)
    return [int(value) for value in x.constant.flat]


@dataclass(frozen=True)
class Operator(Generic[_KeyT]):
    """A node of the graph. An optional tensor that it leaves out is `None`."""

    name: str
    inputs: Sequence[_KeyT | None]
    outputs: Sequence[_KeyT | None]
    profile: str

    def check_converted(self) -> None:
        """Raises if the converter overlooked something that the node says."""


class Converters:
    """The operators of one format that can be read."""

    def __init__(self) -> None:
        self._table: dict[str, tuple[Converter, int, int | None]] = {}

    def __call__(
        self, *names: str, inputs: int, optional: int | None = 0
    ) -> Callable[[_ConverterT], _ConverterT]:
        """Decorates the converter of these operators. With `optional=None`, any more may follow."""

        def register(converter: _ConverterT) -> _ConverterT:
            self._table.update(dict.fromkeys(names, (converter, inputs, optional)))
            return converter

        return register

    def check_supported(self, operators: Sequence[Operator[Any]]) -> None:
        if missing := sorted({op.name for op in operators} - set(self._table)):
            raise Error(f"unsupported operator{'s' * (len(missing) > 1)}: {', '.join(missing)}")

    def convert(self, op: Operator[Any], inputs: Sequence[Tensor | None]) -> Sequence[Tensor]:
        converter, needed, optional = self._table[op.name]
        if optional is not None and len(inputs) > needed + optional:
            raise Error(f"has {len(inputs)} inputs, and takes at most {needed + optional}")
        if sum(x is not None for x in inputs[:needed]) < needed:
            raise Error(f"needs {needed} input{'s' * (needed > 1)}")
        results = converter(op, *inputs)
        op.check_converted()
        return [results] if isinstance(results, Tensor) else results


class GraphReader(ABC, Generic[_KeyT]):
    """Builds the program of a graph whose tensors have keys: their names, or their indices."""

    CONVERTERS: ClassVar[Converters]

    inputs: Sequence[_KeyT]
    outputs: Sequence[_KeyT]
    operators: Sequence[Operator[_KeyT]]

    def __init__(self, profile: str) -> None:
        self.profile = check_known("profile", profile, PROFILES)
        self._values: dict[_KeyT, Tensor] = {}

    @abstractmethod
    def name(self, key: _KeyT) -> str:
        """What messages and the program call a tensor."""

    @abstractmethod
    def input_type(self, key: _KeyT) -> tuple[Shape | None, Attribute]:
        """The stored shape of an input, if it has one, and its element type."""

    @abstractmethod
    def constant(self, key: _KeyT) -> Tensor | None:
        """The tensor, if the file holds its elements."""

    def check_result(self, key: _KeyT, result: Tensor) -> None:
        """Raises if `result` contradicts what the file says of the tensor."""

    def read(self, shapes: Shapes) -> ModuleOp:
        limits.check_op_count(len(self.operators))
        self.CONVERTERS.check_supported(self.operators)
        if not self.outputs:
            raise Error("the model has no outputs")
        input_names = list(map(self.name, self.inputs))
        block = Block()
        for key, shape in zip(self.inputs, _given_shapes(input_names, shapes)):
            self._define(key, self._argument(block, key, shape))
        for position, op in enumerate(self.operators):
            written = next((self.name(key) for key in op.outputs if key is not None), "")
            node = Node(position, op.name, written)
            with naming(node), building(block.add_op, node):
                self._convert(op)
            if len(op.outputs) > 1:
                self._name_results(op, node, block)
        with building(block.add_op):
            results = [placed(self._value(key)) for key in self.outputs]
        module = program.assemble(block, results, input_names, list(map(self.name, self.outputs)))
        dce(module)
        return module

    def _argument(self, block: Block, key: _KeyT, given: Shape | None) -> Tensor:
        with self._naming(key):
            stored, element = self.input_type(key)
            if (shape := stored if given is None else given) is None:
                raise Error("the file gives this input no shape; give the input shapes")
            types.check_tensor_type(type := types.tensor(shape, element))
        return Tensor(block.insert_arg(type, len(block.args)))

    def _convert(self, op: Operator[_KeyT]) -> None:
        if all(key is None for key in op.outputs):
            raise Error("has no output")
        inputs = [None if key is None else self._value(key) for key in op.inputs]
        results = self.CONVERTERS.convert(op, inputs)
        if any(key is not None for key in op.outputs[len(results) :]):
            raise Error(f"has {len(op.outputs)} outputs, and gives {len(results)}")
        for key, result in zip(op.outputs, results):
            if key is not None:
                self._define(key, result)

    def _name_results(self, op: Operator[_KeyT], node: Node, block: Block) -> None:
        """Gives each op of the newest node the name of the output that it leads up to."""
        names = {self._values[key].value.owner: key for key in op.outputs if key is not None}
        current = node
        for built in reversed(block.ops):
            if (origin := node_of(built)) is None:
                continue
            if origin != node:
                break
            if built in names:
                current = node._replace(output=self.name(names[built]))
            set_node(built, current)

    def _value(self, key: _KeyT) -> Tensor:
        if key not in self._values:
            with self._naming(key):
                if (constant := self.constant(key)) is None:
                    raise Error("is read before anything writes it")
            self._values[key] = constant
        return self._values[key]

    def _define(self, key: _KeyT, value: Tensor) -> None:
        with self._naming(key):
            if key in self._values:
                raise Error("is written twice")
            self.check_result(key, value)
        self._values[key] = value

    @contextmanager
    def _naming(self, key: _KeyT) -> Iterator[None]:
        with naming(f"tensor {self.name(key)!r}"):
            yield


def _given_shapes(names: Sequence[str], shapes: Shapes) -> list[Shape | None]:
    """The shape that the user gave for each input, if any."""
    try:
        if shapes is None or isinstance(shapes, Mapping):
            by_name = shapes or {}
            if unknown := [name for name in by_name if name not in names]:
                raise Error(f"there is no input named {unknown[0]!r}; the inputs are {names}")
            return [_as_shape(by_name[name]) if name in by_name else None for name in names]
        given: list[Shape | None] = [_as_shape(shape) for shape in shapes]
    except TypeError:
        raise Error(f"give each input's shape as a sequence of integers, not {shapes!r}") from None
    if len(given) != len(names):
        raise Error(f"needs a shape for each of the inputs {names}, but got {len(given)}")
    return given


def _as_shape(sizes: Sequence[int | None]) -> Shape:
    return tuple(None if size is None else operator.index(size) for size in sizes)
