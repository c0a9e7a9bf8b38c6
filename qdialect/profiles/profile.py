"""A profile is one runtime's arithmetic: a table of recipes from ops to primitives."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeAlias, TypeVar

from qdialect.builder import Tensor
from qdialect.ir import registry
from qdialect.ir.accumulator import Accumulator
from qdialect.ir.errors import Error, call_extension, nearest
from qdialect.ir.registry import DEFAULT_PROFILE as DEFAULT_PROFILE
from qdialect.ir.types import element_of
from qdialect.ops.base import OPS
from qdialect.ops.casts import storage_cast
from qdialect.ops.profiled import ProfiledOp
from qdialect.profiles.grid import recipe_arguments
from qdialect.profiles.parameters import (
    ACCUMULATOR_PARAMETERS,
    Argument,
    check_parameters,
    format_arguments,
    parse_arguments,
)

Recipe: TypeAlias = Callable[..., Tensor | None]
"""`recipe(op, *inputs, out=...)` builds the codes of the result, or declines with `None`.

A quantized input arrives as `Codes` and a plain one as a `Tensor`. `out` is the result's `Grid`,
or `None` if the result is plain. A recipe also gets those parameters of its profile that it names.
"""

_RecipeT = TypeVar("_RecipeT", bound=Recipe)

ANY_OP = "*"


@dataclass(frozen=True)
class Profile:
    """Recipes by op name. An op with none, or whose recipe declines, goes to `inherits`."""

    name: str
    inherits: str | None = None
    recipes: dict[str, Recipe] = field(default_factory=dict)
    shared: set[tuple[str, str]] = field(default_factory=set)
    """(ancestor, op name) pairs: the ancestor's recipe is known to give this runtime's bits."""
    parameters: Mapping[str, Argument] = field(default_factory=dict)
    """Its own parameters, with their defaults."""
    given: Mapping[str, Argument] = field(default_factory=dict)
    """The arguments in the name by which it was looked up."""

    @property
    def arguments(self) -> dict[str, Argument]:
        """A value for each parameter, its own or inherited."""
        inherited = {} if self.inherits is None else PROFILES[self.inherits].arguments
        return {**inherited, **self.parameters, **self.given}

    def with_arguments(self, text: str) -> Profile:
        """This profile, with arguments such as `(bits=12)`."""
        return replace(self, given=parse_arguments(self.name, text, self.arguments))

    def __call__(self, **arguments: Argument) -> str:
        """The name of this profile with these arguments, for wherever a profile is named."""
        text = format_arguments(arguments)
        self.with_arguments(text).check_arguments()
        return self.name + text

    @property
    def accumulator(self) -> Accumulator | None:
        """The one that its arguments ask for."""
        given: dict[str, Any] = self.arguments
        options = {name: given[name] for name in ACCUMULATOR_PARAMETERS if name in given}
        if (bits := options.pop("accumulator_bits", None)) is not None:
            return Accumulator(bits, **options)
        if idle := [name for name in options if options[name] != ACCUMULATOR_PARAMETERS[name]]:
            raise Error(f"the profile's parameter {idle[0]} needs accumulator_bits")
        return None

    def check_arguments(self) -> None:
        if self.given:
            _ = self.accumulator

    def recipe(self, *op_names: str) -> Callable[[_RecipeT], _RecipeT]:
        """Decorates the recipe for these ops."""
        if not op_names or not all(isinstance(name, str) for name in op_names):
            raise Error('a recipe needs the names of its ops, as in @profile.recipe("q.add")')
        for name in op_names:
            # A name that is no slip of the pen may be that of an op further down the user's file.
            if name in OPS or _resembles_built_in_op(name):
                self._check_recipe(name)

        def register(recipe: _RecipeT) -> _RecipeT:
            self.recipes.update(dict.fromkeys(op_names, recipe))
            return recipe

        return register

    def check(self) -> None:
        """Raises if this profile, or one that it inherits from, has a recipe that no op can use."""
        for name in self.recipes.keys() - OPS.keys() - {ANY_OP}:
            self._check_recipe(name)
        if self.inherits is not None:
            PROFILES[self.inherits].check()

    def _check_recipe(self, op_name: str) -> None:
        if op_name in OPS and _takes_recipes(op_name):
            return
        problem = f"the {self.name} profile has a recipe for {op_name!r}"
        if op_name in OPS:
            raise Error(f"{problem}, which takes none: it is the same under every profile")
        suggestion = nearest(op_name, filter(_takes_recipes, OPS))
        raise Error(f"{problem}, but no such op is registered; the nearest is {suggestion}")

    def share(self, ancestor: str, *op_names: str) -> None:
        """Declares that this runtime computes these ops just as the `ancestor` profile does."""
        self.shared.update((ancestor, name) for name in op_names)

    def is_modelled_by(self, source: str, op_name: str) -> bool:
        """Whether the recipe that came from the profile `source` gives this runtime's bits."""
        # Every runtime dequantizes with the same single product.
        if source == self.name or op_name == "q.dequantize":
            return True
        return not self.shared.isdisjoint({(source, op_name), (source, ANY_OP)})

    def candidates(self, op_name: str) -> Iterator[tuple[Profile, Recipe]]:
        """The recipes to try for an op, in order, each with the profile that has it."""
        for key in (op_name, ANY_OP):
            if key in self.recipes:
                yield self, self.recipes[key]
        if self.inherits is not None:
            yield from PROFILES[self.inherits].candidates(op_name)

    def arguments_of(self, recipe: Recipe) -> dict[str, Argument]:
        return {name: value for name, value in self.arguments.items() if name in _keywords(recipe)}

    def expand(self, op: ProfiledOp, operands: Sequence[Tensor]) -> tuple[str, Tensor]:
        """Builds `op` by the first recipe that takes it; also names the profile that has that."""
        inputs, out = recipe_arguments(op, operands)
        self.check()
        for profile, recipe in self.candidates(op.name):
            # The runtimes' kernels are all for integer codes.
            if profile.name in RESERVED - {DEFAULT_PROFILE} and op.has_float_codes:
                continue
            what = f"the {profile.name} recipe"
            named = self.arguments_of(recipe)
            if (result := call_extension(what, recipe, op, *inputs, out=out, **named)) is not None:
                [codes] = op.checked_results(what, [result], operands)
                return profile.name, storage_cast(codes, element_of(op.result.type))
        raise Error(f"the {self.name} profile has no recipe for this op")


@cache
def _keywords(recipe: Recipe) -> frozenset[str]:
    """A recipe with a default of its own for an accumulator's parameter means something else."""
    keywords = (
        p for p in inspect.signature(recipe).parameters.values() if p.kind is p.KEYWORD_ONLY
    )
    return frozenset(
        p.name for p in keywords if p.default is p.empty or p.name not in ACCUMULATOR_PARAMETERS
    )


def _takes_recipes(op_name: str) -> bool:
    return "profile" in OPS[op_name].get_irdl_definition().properties


def _resembles_built_in_op(name: str) -> bool:
    built_in = [known for known, op in OPS.items() if op.__module__.startswith("qdialect.")]
    return bool(difflib.get_close_matches(name, built_in, n=1, cutoff=0.85))


PROFILES: dict[str, Profile] = registry.PROFILES

RESERVED: set[str] = set()
"""The names of the built-in profiles, which cannot be registered again."""


def register_profile(
    name: str, *, inherits: str | None = None, parameters: Mapping[str, Argument] | None = None
) -> Profile:
    """Adds an empty profile, to be filled through its `recipe` decorator.

    `parameters` has a default for each, which a name such as `npu(bits=12)` overrides.

    It replaces a user's earlier profile of that name, as when a notebook's cell is run again.
    """
    if not isinstance(name, str) or "(" in name:
        raise Error(f'a profile needs a name such as "npu", not {name!r}')
    if name in RESERVED:
        raise Error(f"there is already a profile named {name}")
    if inherits is not None and inherits not in PROFILES:
        choices = ", ".join(PROFILES)
        raise Error(f"profile {name} inherits from {inherits}, which is none of {choices}")
    ancestor = inherits
    while ancestor is not None:
        if PROFILES[ancestor].name == name:
            raise Error(f"profile {name} would inherit from itself")
        ancestor = PROFILES[ancestor].inherits
    PROFILES[name] = Profile(name, inherits, parameters=check_parameters(parameters or {}))
    return PROFILES[name]
