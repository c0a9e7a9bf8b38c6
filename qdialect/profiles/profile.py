"""A profile is one runtime's arithmetic: a table of recipes from ops to primitives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from qdialect.errors import Error

if TYPE_CHECKING:
    from qdialect.builder import Tensor

Recipe: TypeAlias = Callable[..., "Tensor | None"]
"""`recipe(op, *inputs, out=...)` builds the codes of the result, or declines with `None`.

A quantized input arrives as `Codes` and a plain one as a `Tensor`. `out` is the result's `Grid`,
or `None` if the result is plain.
"""

_RecipeT = TypeVar("_RecipeT", bound=Recipe)

ANY_OP = "*"
DEFAULT_PROFILE = "onnx"


@dataclass(frozen=True)
class Profile:
    """Recipes by op name. An op with none, or whose recipe declines, goes to `inherits`."""

    name: str
    inherits: str | None = None
    recipes: dict[str, Recipe] = field(default_factory=dict)
    shared: set[tuple[str, str]] = field(default_factory=set)
    """(ancestor, op name) pairs: the ancestor's recipe is known to give this runtime's bits."""

    def recipe(self, *op_names: str) -> Callable[[_RecipeT], _RecipeT]:
        """Decorates the recipe for these ops."""

        def register(recipe: _RecipeT) -> _RecipeT:
            self.recipes.update(dict.fromkeys(op_names, recipe))
            return recipe

        return register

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


PROFILES: dict[str, Profile] = {}


def register_profile(name: str, *, inherits: str | None = None) -> Profile:
    """Adds an empty profile, to be filled through its `recipe` decorator."""
    if name in PROFILES:
        raise Error(f"there is already a profile named {name}")
    if inherits is not None and inherits not in PROFILES:
        raise Error(f"profile {name} inherits from {inherits}, which does not exist")
    PROFILES[name] = Profile(name, inherits)
    return PROFILES[name]
