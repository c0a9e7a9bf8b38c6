"""Einsum, as a chain of matrix products."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from qdialect import q
from qdialect.builder import Tensor
from qdialect.frontends import layers
from qdialect.frontends.graph import as_text
from qdialect.frontends.onnx import open_sizes
from qdialect.frontends.onnx.axes import with_ones
from qdialect.frontends.onnx.nodes import Operator, converts
from qdialect.frontends.onnx.open_sizes import product, reshaped
from qdialect.ir.dtypes import F32, HALVES
from qdialect.ir.errors import Error
from qdialect.ir.extents import Extent

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


class _Term(NamedTuple):
    x: Tensor
    labels: list[str]
    """A letter for each axis. Those of an ellipsis are numbers, which count from its end."""

    def arranged(self, labels: Sequence[str]) -> Tensor:
        return q.transpose(self.x, [self.labels.index(label) for label in labels])

    def sizes(self, labels: Sequence[str]) -> list[Extent]:
        return [open_sizes.size_of(self.x, self.labels.index(label)) for label in labels]

    def summed_to(self, needed: Collection[str]) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return _Term(q.reduce_sum(self.x, axes), kept) if axes else self


@converts("Einsum", inputs=1, optional=None)
def einsum(op: Operator, *inputs: Tensor | None) -> Tensor:
    equation = as_text(op.attribute("equation", "STRING", b"")).replace(" ", "")
    left, arrow, right = equation.partition("->")
    texts, tensors = left.split(","), [x for x in inputs if x is not None]
    if len(texts) != len(tensors) or not all(re.fullmatch(_TERM, t) for t in (*texts, right)):
        raise Error(f"{equation!r} is no equation for {len(tensors)} inputs")
    terms = [_Term(x, _labels(text, len(x.shape))) for x, text in zip(tensors, texts)]
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(c for c, n in counts.items() if c.isalpha() and n == 1))
    unnamed = sum(label.isdigit() for label in counts) if "..." in right else 0
    wanted = _labels(right, len(right.replace("...", "")) + unnamed)
    if len(set(wanted) & counts.keys()) < len(wanted):
        raise Error(f"the result of {equation!r} needs distinct letters of its inputs")

    result, *others = map(_diagonal, terms)
    while others:
        term = others.pop(0)
        result = _contracted(result, term, {*wanted, *(c for t in others for c in t.labels)})
    return result.summed_to(wanted).arranged(wanted)


def _labels(text: str, rank: int) -> list[str]:
    before, dots, after = text.partition("...")
    if (unnamed := rank - len(before + after)) < 0 or (unnamed and not dots):
        raise Error(f"{text!r} does not fit {rank} axes")
    return [*before, *map(str, reversed(range(unnamed))), *after]


def _diagonal(term: _Term) -> _Term:
    """`term` with each label once."""
    for label, count in Counter(term.labels).items():
        if count > 1:
            axes = [axis for axis, other in enumerate(term.labels) if other == label]
            if len(sizes := {open_sizes.static_size(term.x, axis) for axis in axes}) > 1:
                raise Error(f"the axes of {label} must have one size")
            rest = [axis for axis in range(len(term.labels)) if axis not in axes]
            flat = open_sizes.merged(q.transpose(term.x, axes + rest), 0, count)
            step = sum(max(sizes) ** power for power in range(count))
            labels = [label, *(term.labels[axis] for axis in rest)]
            term = _Term(layers.part_along(flat, 0, None, None, step), labels)
    return term


def _contracted(a: _Term, b: _Term, needed: set[str]) -> _Term:
    a, b = a.summed_to({*needed, *b.labels}), b.summed_to({*needed, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = ([c for c in shared if (c in needed) == wish] for wish in (True, False))
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))

    def matrices(term: _Term, *groups: list[str]) -> Tensor:
        sizes = [*term.sizes(batch), *(product(term.sizes(group)) for group in groups)]
        return reshaped(term.arranged([*batch, *groups[0], *groups[1]]), sizes)

    left, right = matrices(a, rows, summed), matrices(b, summed, columns)
    if left.dtype in HALVES | {F32}:
        result = q.matmul(left, right)
    else:
        result = q.reduce_sum(with_ones(left, -1) * with_ones(right, -3), -2)
    result = open_sizes.with_axes(result, len(batch), 2, *a.sizes(rows), *b.sizes(columns))
    return _Term(result, [*batch, *rows, *columns])
