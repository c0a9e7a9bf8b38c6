"""A scheme applied to one program: how each op is quantized, and how wide each tensor is."""

from collections.abc import Iterable, Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qdialect.ir import program
from qdialect.ir.errors import Error
from qdialect.ir.registry import DEFAULT_PROFILE
from qdialect.ops.base import QOp
from qdialect.ops.elementwise import RealOp
from qdialect.ops.indexing import GatherOp
from qdialect.ops.interfaces import SelectsElements
from qdialect.ops.products import ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.passes.quantize.scheme.formats import NumberFormat
from qdialect.passes.quantize.scheme.names import is_float, op_labels, tensor_names
from qdialect.passes.quantize.scheme.options import Scheme


def selects_elements(op: Operation) -> bool:
    return op.has_trait(SelectsElements)


class Plan:
    """Answers what the scheme says of an op or a tensor of the float program."""

    def __init__(self, module: ModuleOp, scheme: Scheme) -> None:
        self.module, self.scheme = module, scheme
        self.function = program.entry_function(module)
        program.verify(module)
        program.check_straight_line(self.function, "quantized")
        self.names = tensor_names(self.function)
        self._labels = op_labels(self.function)
        self.precisions = dict.fromkeys(self._labels, scheme.precision)
        """For each op that depends on an input, in order."""
        self.kept = self._kept_by_request()
        """The ops that stay in float."""
        self.tables: set[QOp] = set()
        """The gathers whose tables are to be quantized."""
        self._apply_layers()
        stated = (op.profile.data for op in self.function.walk() if isinstance(op, ProfiledOp))
        others = (name for name in stated if name != DEFAULT_PROFILE)
        self.profile = scheme.profile or next(others, DEFAULT_PROFILE)

    def _kept_by_request(self) -> set[QOp]:
        given = self.scheme.keep_float
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        selectors = [given] if is_one else given
        return {op for selector in selectors for op in self._selected("keep_float", selector)}  # type: ignore[union-attr]

    def _apply_layers(self) -> None:
        for selector, options in self.scheme.layers.items():
            ops = self._selected("layers", selector)
            try:
                self.precisions.update({op: self.precisions[op].changed(options) for op in ops})
            except Error as error:
                raise Error(f"layers: {selector!r}: {error}") from None
            if "weight_bits" in options:
                if not any(isinstance(op, ProductOp | GatherOp) for op in ops):
                    raise Error(f"layers: {selector!r} is {ops[0].name}, which has no weights")
                self.tables.update(op for op in ops if isinstance(op, GatherOp))

    def _selected(self, option: str, selector: object) -> list[QOp]:
        found = [op for op, labels in self._labels.items() if selector in labels]
        if found:
            return found
        if isinstance(selector, str) and selector.isdecimal():
            return self._selected(option, int(selector))  # The keys of a JSON file are strings.
        raise Error(f"{option}: no op has the name or the index {selector!r}")

    def may_quantize(self, op: QOp) -> bool:
        return op not in self.kept and not op.is_quantized and all(map(is_float, op.operands))

    def works_on_codes(self, op: QOp) -> bool:
        """Whether `op` is to take and give integers, on grids that the calibration fixes."""
        precision = self.precisions[op]
        is_static = precision.activations == "static" and precision.activation_format.is_integer
        return is_static and self.may_quantize(op)

    @property
    def needs_ranges(self) -> bool:
        return any(precision.activations == "static" for precision in self.precisions.values())

    @property
    def ops_with_moments(self) -> list[ProductOp]:
        """The products whose weights or bias depend on the calibration inputs."""
        wanted = (op for op, precision in self.precisions.items() if precision.needs_moments)
        return [op for op in wanted if isinstance(op, ProductOp) and self.may_quantize(op)]

    def format_of(self, value: SSAValue) -> NumberFormat:
        """The widest format that an op reads `value` in.

        A reader in float, or the program's caller, gets the format of the op that computes it.
        """
        owner = value.owner
        own = self.precisions[owner] if isinstance(owner, QOp) else self.scheme.precision

        def asked_by(op: Operation) -> NumberFormat:
            reads_codes = isinstance(op, RealOp | ProductOp) and self.works_on_codes(op)
            return (self.precisions[op] if reads_codes else own).activation_format  # type: ignore[index]

        formats = [*map(asked_by, self._readers(value))] or [own.activation_format]
        # Readers come in no fixed order, so equal widths are ordered by the other fields.
        return max(formats, key=lambda format: (format.width, repr(format)))

    def _readers(self, value: SSAValue) -> Iterator[Operation]:
        """The users of `value`. An op that only passes its elements on is looked through."""
        pending, seen = [value], set[Operation]()
        while pending:
            for op in {use.operation for use in pending.pop().uses} - seen:
                seen.add(op)
                if isinstance(op, QOp) and selects_elements(op) and self.works_on_codes(op):
                    pending.append(op.result)
                else:
                    yield op

    def only_selecting_user(self, value: SSAValue) -> QOp | None:
        """The one user of `value`, if it only moves or chooses codes, as a relu does."""
        user, *others = {use.operation for use in value.uses} or [None]
        if others or not isinstance(user, QOp):
            return None
        return user if selects_elements(user) and self.works_on_codes(user) else None

    def ends_layer(self, value: SSAValue) -> bool:
        """False for an input, and for a tensor that is clipped to the range of a later one."""
        return isinstance(value.owner, QOp) and self.only_selecting_user(value) is None
