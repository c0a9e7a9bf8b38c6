"""Rewrite patterns that are written with the builder."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar, get_args, get_origin

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)

from qdialect.builder import Tensor, building, checked_result, placed
from qdialect.ir.errors import Error, call_extension, error_at
from qdialect.ops.base import QOp
from qdialect.passes.editing import blocks_of, clean

_OpT = TypeVar("_OpT", bound=QOp)

_SPARE_REWRITES = 1000
"""An op may be rewritten once for each other op that moves past it, and then this often."""


class Rule(RewritePattern, Generic[_OpT]):
    """Replaces one op by an expression of the same type.

    A subclass of `Rule[AddOp]` is given only such ops, and one of plain `Rule` every q op.
    """

    root: Any = QOp

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if get_origin(base) is Rule and not isinstance(root := get_args(base)[0], TypeVar):
                cls.root = root

    @abstractmethod
    def rewrite(self, op: _OpT, rewriter: PatternRewriter) -> Tensor | None:
        """Builds the replacement, or declines with `None`."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not (isinstance(op, QOp) and isinstance(op, self.root)):
            return
        what, built = f"the rule {type(self).__name__}", []
        try:
            with building(lambda new: built.append(rewriter.insert(new)), op):
                if (result := call_extension(what, self.rewrite, op, rewriter)) is not None:
                    replacement = placed(checked_result(what, result))
                    _check_replacement(what, op, replacement, built)
                    rewriter.replace(op, [], [replacement])
        except Error as error:
            raise error_at(op, error) from None
        if result is None and built and op.parent is not None:
            _take_back(built, rewriter)


def _check_replacement(what: str, op: QOp, new: SSAValue, built: Sequence[Operation]) -> None:
    if new.type != op.result.type:
        raise Error(f"{what} gave {new.type}, not {op.result.type}")
    if new is op.result or any(op.result in other.operands for other in built):
        raise Error(f"{what} uses the result that it replaces; build on the op's operands")


def _take_back(built: Sequence[Operation], rewriter: PatternRewriter) -> None:
    """Erases what a rule built before it declined, which would count as progress for ever."""
    for op in reversed(built):
        if op.parent is None or any(result.first_use for result in op.results):
            return  # The rule has changed the program through the rewriter.
        rewriter.erase(op)
    rewriter.has_done_action = False


class _Settling(RewritePattern):
    """Applies the first rule that fits, and notices when the rewriting has no end."""

    def __init__(self, rules: Sequence[Rule[Any]], op_count: int) -> None:
        self._rules, self._limit = rules, op_count + _SPARE_REWRITES
        self._by_class: dict[type[Operation], list[Rule[Any]]] = {}
        self._current: Operation | None = None
        self._ancestors: dict[Operation, Operation | None] = {}
        """For each new op, the op of the original program whose rewriting led to it."""
        self._rewrites = Counter[Operation]()
        self._recent: dict[str, None] = {}

    def note_insertion(self, op: Operation) -> None:
        self._ancestors[op] = self._current

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self._current = ancestor = self._ancestors.get(op) or op
        if (kind := type(op)) not in self._by_class:
            fitting = (r for r in self._rules if issubclass(kind, getattr(r, "root", Operation)))
            self._by_class[kind] = list(fitting)
        for rule in self._by_class[kind]:
            rule.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                self._count(ancestor, type(rule).__name__)
                return

    def _count(self, ancestor: Operation, rule: str) -> None:
        self._rewrites[ancestor] += 1
        # The rules that are still at work so late are those that undo or feed each other.
        if self._rewrites[ancestor] > self._limit - _SPARE_REWRITES // 2:
            self._recent[rule] = None
        if self._rewrites[ancestor] > self._limit:
            raise error_at(
                ancestor,
                f"rewriting never settles: after {self._limit:,} steps, "
                f"{' and '.join(f'the rule {name}' for name in self._recent)} can still apply",
            )


def apply_rules(module: ModuleOp, rules: Sequence[Rule[Any]]) -> None:
    """Rewrites until nothing changes. Merging equal ops can leave a value with one user."""
    rules = list(rules) if isinstance(rules, Iterable) else [rules]
    for rule in rules:
        if not isinstance(rule, RewritePattern):
            raise Error(f"apply_rules takes instances of Rule, as in [MyRule()], not {rule!r}")
    settling = _Settling(rules, sum(1 for _ in module.walk()))
    walker = PatternRewriteWalker(
        GreedyRewritePatternApplier([settling]),
        listener=PatternRewriterListener(operation_insertion_handler=[settling.note_insertion]),
    )
    while True:
        for block in reversed(blocks_of(module, fused=True)):
            clean(block)
        if not rules or not walker.rewrite_module(module):
            return
