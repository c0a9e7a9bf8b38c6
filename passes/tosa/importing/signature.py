"""The arguments and results of a function of TOSA ops."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from qdialect.ir import program, types
from qdialect.ir.errors import Error, error_at
from qdialect.ir.xdsl_fixes import set_type
from qdialect.tosa import dense

Shapes = Mapping[str, Sequence[int]] | Sequence[Sequence[int]] | None


def adopt_names(function: FuncOp) -> None:
    """Takes the names that TOSA's serializer, or TensorFlow's converter, gave to the tensors."""
    type = function.function_type
    for key, side, count in (
        ("arg_attrs", "inputs", len(type.inputs)),
        ("res_attrs", "outputs", len(type.outputs)),
    ):
        stated = getattr(function, key)
        entries = [dict(entry.data) for entry in stated] if stated else [{} for _ in range(count)]
        for entry, listed in zip(entries, _entry_function_names(function, side, count)):
            if isinstance(name := entry.pop("tosa.tensor_name", listed), StringAttr):
                entry.setdefault("q.name", name)
        if any(entries):
            function.properties[key] = ArrayAttr(map(DictionaryAttr, entries))


def _entry_function_names(function: FuncOp, side: str, count: int) -> Sequence[Attribute | None]:
    stated = function.attributes.get("tf.entry_function")
    listed = stated.data.get(side) if isinstance(stated, DictionaryAttr) else None
    names = listed.data.split(",") if isinstance(listed, StringAttr) else []
    return list(map(StringAttr, names)) if len(names) == count and all(names) else [None] * count


def retype_arguments(function: FuncOp, shapes: Shapes) -> None:
    """Gives the arguments types of the q dialect, and those of `shapes` that fit them."""
    names = program.input_names(function)
    given = shapes if isinstance(shapes, Mapping) else dict(zip(names, shapes or ()))
    for name, argument in zip(names, function.body.block.args):
        try:
            if not isinstance(argument.type, TensorType):
                raise Error(f"input {name!r} must be a ranked tensor, not {argument.type}")
            shape = types.shape_of(argument.type)
            if _is_shape(wanted := given.get(name)) and types.fits(tuple(wanted or ()), shape):
                shape = tuple(wanted or ())
            type = types.tensor(shape, dense.q_element(argument.type.element_type))
            types.check_tensor_type(type)
        except Error as error:
            raise error_at(function, error) from None
        set_type(argument, type)


def _is_shape(given: object) -> bool:
    return isinstance(given, Sequence) and all(isinstance(size, int) and size > 0 for size in given)
