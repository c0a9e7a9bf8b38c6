"""What reading a model involves in any format: walking its graph, and finding its obstacles."""

from abc import ABC, abstractmethod
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Generic, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block
from xdsl.transforms.dead_code_elimination import dce

from qdialect import builder
from qdialect.builder import Tensor, building, placed
from qdialect.frontends import allowance, cuts
from qdialect.frontends.messages import Cut, Refusal
from qdialect.frontends.messages import naming as naming
from qdialect.frontends.operators import Converters as Converters
from qdialect.frontends.operators import KeyT
from qdialect.frontends.operators import Operator as Operator
from qdialect.frontends.shapes import Shapes as Shapes
from qdialect.frontends.shapes import given_shapes
from qdialect.ir import dtypes, limits, program, types
from qdialect.ir.attributes import ProfileAttr
from qdialect.ir.constants import constants_of
from qdialect.ir.errors import Error, nearest
from qdialect.ir.locations import Node, node_of, set_node
from qdialect.ir.types import Shape
from qdialect.ops.base import QOp

Names: TypeAlias = Sequence[str] | str | None
"""The tensors at which to cut a model. `None` stands for its own inputs or outputs."""

MAX_DEPTH = 24
"""Of subgraphs within subgraphs. It keeps recursion within Python's limit."""
MAX_ERRORS = 20
"""How many different errors one refusal lists, beside the unsupported operators."""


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
    [elements] = op.compute(constants_of(op.operands) or [])
    return builder.constant(elements, result.element)


def integers_of(x: Tensor, role: str) -> list[int]:
    """The elements of an input that decides a shape."""
    if x.constant is None or x.dtype not in dtypes.INTEGERS:
        raise Error(f"the {role} must be constant integers")
    allowance.spend(allowance.NUMBER_BYTES * x.constant.size)
    return [int(value) for value in x.constant.flat]


class _Obstacles:
    """What has been found so far that keeps a model from being read."""

    def __init__(self) -> None:
        self.operators: set[str] = set()
        self.positions: set[int] = set()
        self._first: dict[tuple[str, str], str] = {}
        self._counts = Counter[tuple[str, str]]()

    def __bool__(self) -> bool:
        return bool(self.operators or self._first)

    @contextmanager
    def noting(self, node: Node | None = None) -> Iterator[None]:
        """Notes an error within, and goes on. Like operators with like errors count as one."""
        try:
            yield
        except Error as error:
            kind = (node.operator if node else "", str(error).removeprefix(f"{node}: "))
            self._first.setdefault(kind, str(error))
            self._counts[kind] += 1
            if node is not None:
                self.positions.add(node.position)
            if allowance.is_spent() or len(self._first) >= MAX_ERRORS:
                raise self.refusal(None) from None

    def refusal(self, cut: Cut | None) -> Refusal:
        errors = [
            self._first[kind] + (f" (and {count - 1} more like it)" if count > 1 else "")
            for kind, count in self._counts.items()
        ]
        return Refusal(sorted(self.operators), errors, cut)


class GraphReader(ABC, Generic[KeyT]):
    """Builds the program of a graph whose tensors have keys: their names, or their indices."""

    CONVERTERS: ClassVar[Converters]

    inputs: Sequence[KeyT]
    outputs: Sequence[KeyT]
    operators: Sequence[Operator[KeyT]]

    def __init__(self, profile: str) -> None:
        self.profile = ProfileAttr.checked(profile).data
        self._values = ChainMap[KeyT, Tensor]()
        """The tensors of the subgraph being converted, then those of the graphs around it."""
        self._cut_inputs: set[KeyT] = set()

    @abstractmethod
    def name(self, key: KeyT) -> str:
        """What messages and the program call a tensor."""

    @abstractmethod
    def input_type(self, key: KeyT) -> tuple[Shape | None, Attribute]:
        """The stored shape, if any, and the element type of a tensor. A cut makes any an input."""

    @abstractmethod
    def constant(self, key: KeyT) -> Tensor | None:
        """The tensor, if the file holds its elements."""

    def check_result(self, key: KeyT, result: Tensor) -> None:
        """Raises if `result` contradicts what the file says of the tensor."""

    def simplified(self, result: Tensor) -> Tensor:
        """What is to stand for a result of an operator whose inputs are all constants."""
        return result

    def aliases(self) -> Mapping[str, KeyT]:
        """Further names that a user may give for tensors, in `shapes=` and in a cut."""
        return {}

    def finish(self, block: Block, results: Sequence[Tensor], part: cuts.Part[KeyT]) -> ModuleOp:
        """The program, once all of `part` is converted into `block`."""
        with building(block.add_op):
            values = [placed(result) for result in results]
        input_names, output_names = (list(map(self.name, k)) for k in (part.inputs, part.outputs))
        return program.assemble(block, values, input_names, output_names)

    def read(self, shapes: Shapes, inputs: Names = None, outputs: Names = None) -> ModuleOp:
        """The program of the model, or of its part between the tensors of these names."""
        limits.check_op_count(len(self.operators))
        part = self._part(inputs, outputs)
        block, obstacles = Block(), _Obstacles()
        unknown: set[KeyT] = set()  # The tensors that an obstacle keeps from being computed.
        for key, shape in zip(part.inputs, self._given_shapes(part.inputs, shapes)):
            unknown.add(key)
            with obstacles.noting():
                self._define(key, self._argument(block, key, shape))
                unknown.remove(key)
        self._cut_inputs = set(part.inputs) - set(self.inputs)

        for position, op in part.operators.items():
            if missing := self.CONVERTERS.missing(op):
                obstacles.operators |= missing
                obstacles.positions.add(position)
        for position, op in part.operators.items():
            if position not in obstacles.positions and unknown.isdisjoint(op.reads()):
                node = Node(position, op.name, next(map(self.name, op.writes()), ""))
                with obstacles.noting(node):
                    self._convert_into(block, op, node)
            for key in op.writes():
                if key not in self._values and not self._stand_in(block, key):
                    unknown.add(key)
        if obstacles:
            raise obstacles.refusal(self._advised_cut(part, obstacles.positions))

        with building(block.add_op):
            results = [self._value(key) for key in part.outputs]
        module = self.finish(block, results, part)
        dce(module)
        return module

    def place(self, keys: Sequence[KeyT]) -> None:
        """Brings the constants among these tensors into the program, for subgraphs to use."""
        for key in keys:
            builder.placed(self._value(key))

    def convert_subgraph(
        self,
        operators: Sequence[Operator[KeyT]],
        given: Mapping[KeyT, Tensor],
        outputs: Sequence[KeyT],
    ) -> list[Tensor]:
        """Builds `operators` wherever ops are being built now, such as in the body of a loop.

        They see the `given` tensors and those converted so far. What they write is then forgotten.
        """
        outer = self._values, self._cut_inputs
        if len(self._values.maps) > MAX_DEPTH:
            raise Error(f"subgraphs may be nested at most {MAX_DEPTH} deep")
        self._values, self._cut_inputs = self._values.new_child(dict(given)), set()
        try:
            for position, op in enumerate(operators):
                # A subgraph that is converted many times must not take for ever.
                allowance.spend(allowance.OPERATOR_BYTES)
                with naming(Node(position, op.name, next(map(self.name, op.writes()), ""))):
                    self._convert(op)
            return [self._value(key) for key in outputs]
        finally:
            self._values, self._cut_inputs = outer

    # Cutting.

    def _part(self, inputs: Names, outputs: Names) -> cuts.Part[KeyT]:
        first = self.inputs if inputs is None else self._keys(inputs, "inputs")
        last = self.outputs if outputs is None else self._keys(outputs, "outputs")
        if not last:
            raise Error("the model has no outputs" if outputs is None else "name an output")
        is_whole = inputs is None and outputs is None
        # A whole model is checked whole, but an operator that nothing needs may be unknown.
        if is_whole and not any(map(self.CONVERTERS.missing, self.operators)):
            return cuts.Part(first, last, dict(enumerate(self.operators)))
        part = cuts.part_between(self.operators, first, last)
        left_out = set(self.inputs) - set(first)
        if needed := [self.name(key) for key in part.tensors_read() if key in left_out]:
            raise Error(f"the outputs also depend on {needed}, which must be among the inputs")
        return part

    def _keys(self, names: Sequence[str] | str, role: str) -> list[KeyT]:
        """The tensors that a user names."""
        if isinstance(names, str):
            names = [names]
        if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
            raise Error(f"give the {role} as a list of tensor names, not {names!r}")
        computed = [*self.inputs, *(key for op in self.operators for key in op.writes())]
        keys = [*computed, *self.outputs, *(key for op in self.operators for key in op.reads())]
        known: dict[str, list[KeyT]] = {}
        for key in dict.fromkeys(keys):
            known.setdefault(self.name(key), []).append(key)
        known = {alias: [key] for alias, key in self._other_names(keys).items()} | known
        for name in names:
            if name not in known:
                likely = list(map(self.name, computed))
                hint = f"; the nearest is {nearest(name, likely)!r}" if likely else ""
                raise Error(f"there is no tensor named {name!r}{hint}")
            if len(known[name]) > 1:
                raise Error(f"{len(known[name])} tensors are named {name!r}")
        found = [known[name][0] for name in names]
        if role == "inputs" and len(set(found)) < len(found):
            raise Error(f"the inputs {list(names)} are not distinct")
        return found

    def _other_names(self, keys: Sequence[KeyT]) -> dict[str, KeyT]:
        """A tensor's index or alias, and an operator as tables name it, for its first result."""
        names = {str(key): key for key in keys}
        for position, op in enumerate(self.operators):
            names |= {f"{position} {op.name}": key for key in list(op.writes())[:1]}
        return {**names, **self.aliases()}

    def _given_shapes(self, inputs: Sequence[KeyT], shapes: Shapes) -> list[Shape | None]:
        names = list(map(self.name, inputs))
        if isinstance(shapes, Mapping):
            stored = {a: self.name(key) for a, key in self.aliases().items() if a not in names}
            shapes = {stored.get(name, name): shape for name, shape in shapes.items()}
        return given_shapes(names, shapes)

    def _advised_cut(self, whole: cuts.Part[KeyT], obstacles: set[int]) -> Cut | None:
        """The cut that leaves the most of the model."""
        if not obstacles or (part := cuts.largest_part_without(whole, obstacles)) is None:
            return None
        ends = (("inputs", part.inputs, self.inputs), ("outputs", part.outputs, self.outputs))
        return {role: list(map(self.name, keys)) for role, keys, own in ends if keys != own}

    def _stand_in(self, block: Block, key: KeyT) -> bool:
        """Makes an input of a tensor that was not computed, to find the obstacles after it.

        What follows from a shape or from unknown sizes would only fail for the same reason.
        """
        with suppress(Error):
            shape, element = self.input_type(key)
            may_be_shape = element in map(dtypes.to_type, (dtypes.I32, dtypes.I64))
            if shape is not None and shape.count(None) <= 1 and not may_be_shape:
                self._values[key] = self._argument(block, key, None)
        return key in self._values

    # Converting.

    def _argument(self, block: Block, key: KeyT, given: Shape | None) -> Tensor:
        with self._naming(key):
            stored, element = self.input_type(key)
            if (shape := stored if given is None else given) is None:
                raise Error("the file gives this input no shape; give the input shapes")
            types.check_tensor_type(type := types.tensor(shape, element))
        return Tensor(block.insert_arg(type, len(block.args)))

    def _convert_into(self, block: Block, op: Operator[KeyT], node: Node) -> None:
        with naming(node), building(block.add_op, node):
            self._convert(op)
        if len(op.outputs) > 1:
            self._name_results(op, node, block)

    def _convert(self, op: Operator[KeyT]) -> None:
        if not op.writes() and not op.variables_written():
            raise Error("has no output")
        inputs = [None if key is None else self._value(key) for key in op.inputs]
        results = self.CONVERTERS.convert(op, inputs)
        if all(x is None or x.constant is not None for x in inputs):
            results = list(map(self.simplified, results))
        if any(key is not None for key in op.outputs[len(results) :]):
            raise Error(f"has {len(op.outputs)} outputs, and gives {len(results)}")
        for key, result in zip(op.outputs, results):
            if key is not None and key not in self._cut_inputs:
                self._define(key, result)

    def _name_results(self, op: Operator[KeyT], node: Node, block: Block) -> None:
        """Gives each op of the newest node the name of the output that it leads up to."""
        names = {self._values[key].value.owner: key for key in op.writes()}
        current = node
        for built in reversed(block.ops):
            if (origin := node_of(built)) is None:
                continue
            if origin != node:
                break
            if built in names:
                current = node._replace(output=self.name(names[built]))
            set_node(built, current)

    def _value(self, key: KeyT) -> Tensor:
        if key not in self._values:
            with self._naming(key):
                if (constant := self.constant(key)) is None:
                    raise Error("is read before anything writes it")
            self._values[key] = constant
        return self._values[key]

    def _define(self, key: KeyT, value: Tensor) -> None:
        with self._naming(key):
            if key in self._values.maps[0]:
                raise Error("is written twice")
            self.check_result(key, value)
        self._values[key] = value

    @contextmanager
    def _naming(self, key: KeyT) -> Iterator[None]:
        with naming(f"tensor {self.name(key)!r}"):
            yield
