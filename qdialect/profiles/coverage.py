"""Warns of the ops that a runtime's profile has no checked recipe for."""

import warnings
from collections import defaultdict
from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.utils.exceptions import VerifyException

from qdialect.builder import Tensor, building
from qdialect.ir.errors import Error, error_at
from qdialect.ir.types import dtype_of, quantization_of
from qdialect.ops.casts import CheckScaleOp, ConstantOp, StorageCastOp
from qdialect.ops.elementwise import ElementwiseOp
from qdialect.ops.products import ConvOp, ProductOp
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.grid import recipe_arguments
from qdialect.profiles.profile import PROFILES, Profile, Recipe

RUNTIMES = frozenset({"litert", "tflite-micro", "xnnpack", "onnxruntime", "tract"})
"""The profiles that promise a runtime's bits. Any other one inherits on purpose."""

_GEOMETRY = ("strides", "dilations", "padding", "groups")


def warn_of_unchecked_ops(module: ModuleOp) -> None:
    """Warns once for each op name and profile, and says where one such op is."""
    alike: dict[Hashable, list[ProfiledOp]] = defaultdict(list)
    for op in module.walk():
        if isinstance(op, ProfiledOp) and _needs_check(op):
            alike[_kind(op)].append(op)
    unchecked: dict[tuple[str, str], ProfiledOp] = {}
    for op in (op for ops in alike.values() for op in _extremes(ops)):
        if (key := (op.profile.data, op.name)) not in unchecked and not _has_checked_recipe(op):
            unchecked[key] = op
    for (profile, _), op in unchecked.items():
        message = f"{profile} has no checked recipe for this op, so its runtime may give other bits"
        warnings.warn(str(error_at(op, message)), stacklevel=2)


def _needs_check(op: ProfiledOp) -> bool:
    """No runtime has an op that a user registered."""
    is_built_in = type(op).__module__.startswith("qdialect.")
    has_integer_codes = op.is_quantized and not op.has_float_codes
    return is_built_in and op.profile.data in RUNTIMES and has_integer_codes


def _kind(op: ProfiledOp) -> Hashable:
    """What a recipe may tell ops apart by, other than the ratios of their scales.

    Most of a network is products and element-wise ops. Their sizes are left out, so few are tried.
    """
    types = [*op.operand_types, op.result.type]
    if not isinstance(op, ProductOp | ElementwiseOp):
        return op.name, *op.properties.items(), *types
    grids = [quantization_of(type) for type in types]
    layouts = [grid and (grid.expressed, grid.axis, grid == grids[-1]) for grid in grids]
    is_grouped = isinstance(op, ConvOp) and op.groups.value.data > 1
    options = {(k, v) for k, v in op.properties.items() if k not in _GEOMETRY}
    return op.name, frozenset(options), is_grouped, *map(dtype_of, types), *layouts


def _extremes(ops: list[ProfiledOp]) -> list[ProfiledOp]:
    """A kernel takes a range of ratios, so the least and the greatest speak for all."""
    ratios = {op: _ratios(op) for op in ops}
    least = min(ops, key=lambda op: min(ratios[op]))
    greatest = max(ops, key=lambda op: max(ratios[op]))
    return [least] if least is greatest else [least, greatest]


def _ratios(op: ProfiledOp) -> list[float]:
    """The least and the greatest scale of each input, over the result's scale."""
    *inputs, out = (quantization_of(type) for type in (*op.operand_types, op.result.type))
    scales = [pick(grid.scales) for grid in inputs if grid and grid.scales for pick in (min, max)]
    return [scale / out.scales[0] for scale in scales] if out and out.scales and scales else [1.0]


def _has_checked_recipe(op: ProfiledOp) -> bool:
    profile = PROFILES[op.profile.data]
    candidates = [
        (recipe, _is_checked(profile, source, op.name))
        for source, recipe in profile.candidates(op.name)
    ]
    # Recipes have to run only as long as it matters which of them takes the op.
    while len({is_checked for _, is_checked in candidates}) > 1:
        if _takes(candidates[0][0], op):
            break
        del candidates[0]
    return candidates[0][1]


def _is_checked(profile: Profile, source: Profile, op_name: str) -> bool:
    """A profile's own recipe for all ops is checked only for those that it also names."""
    is_guess = source is profile and op_name not in profile.recipes
    return not is_guess and profile.is_modelled_by(source.name, op_name)


class _Taken(BaseException):
    """Ends a recipe that has begun to compute. It is no error, and nothing else may catch it."""


def _takes(recipe: Recipe, op: ProfiledOp) -> bool:
    """Whether `recipe` would expand `op`.

    A whole expansion can take longer than reading the model. A recipe declines before it computes
    on its inputs, so its first such step settles the question.
    """
    block = Block(arg_types=op.operand_types)

    def insert(built: Operation) -> None:
        if not isinstance(built, ConstantOp | StorageCastOp | CheckScaleOp):
            built.drop_all_references()
            raise _Taken
        block.add_op(built)

    try:
        op.verify()  # qopt may have been told not to.
        with building(insert, op, primitives_only=True):
            inputs, out = recipe_arguments(op, [Tensor(argument) for argument in block.args])
            return recipe(op, *inputs, out=out) is not None
    except (_Taken, Error, VerifyException):
        # An error, such as for a `?` size that a call will fix, is not for a load to raise.
        return True
