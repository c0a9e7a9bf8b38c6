"""Sizes, strides and offsets that may depend on a program's `?` sizes.

An extent is an integer, or a polynomial in symbols that stand for sizes, such as `64 * s0 + 8`.
Polynomials are kept in one normal form, so two that are equal as formulas compare equal.
"""

from __future__ import annotations

import ast
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, TypeAlias

from qdialect.ir.errors import Error


@dataclass(frozen=True)
class Quotient:
    """`dividend // divisor`, for a dividend that is not negative."""

    dividend: Polynomial
    divisor: int

    def __str__(self) -> str:
        return f"(({self.dividend}) // {self.divisor})"


Monomial: TypeAlias = tuple[str | Quotient, ...]
"""A product of symbols and quotients, in the order of their texts. The empty one is 1."""


@dataclass(frozen=True)
class Polynomial:
    """A sum of monomials with integer coefficients, of which at least one has a symbol."""

    terms: tuple[tuple[Monomial, int], ...]

    def __add__(self, other: Extent) -> Extent:
        if not isinstance(other, int | Polynomial):
            return NotImplemented
        return self if other == 0 else _sum([*self.terms, *terms_of(other)])

    def __mul__(self, other: Extent) -> Extent:
        if not isinstance(other, int | Polynomial):
            return NotImplemented
        if isinstance(other, int):
            return other and Polynomial(tuple((monomial, n * other) for monomial, n in self.terms))
        return _sum(
            (tuple(sorted(ours + theirs, key=str)), a * b)
            for ours, a in self.terms
            for theirs, b in terms_of(other)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: Extent) -> Extent:
        return -self + other

    def __floordiv__(self, divisor: int) -> Extent:
        if all(coefficient % divisor == 0 for monomial, coefficient in self.terms if monomial):
            return _sum((monomial, coefficient // divisor) for monomial, coefficient in self.terms)
        return _sum([((Quotient(self, divisor),), 1)])

    def __mod__(self, divisor: int) -> Extent:
        return self - self // divisor * divisor

    def __str__(self) -> str:
        def product(monomial: Monomial, coefficient: int) -> str:
            factors = monomial if coefficient == 1 and monomial else (coefficient, *monomial)
            return " * ".join(map(str, factors))

        return " + ".join(product(*term) for term in self.terms).replace("+ -", "- ")


Extent: TypeAlias = int | Polynomial


def symbol(name: str) -> Polynomial:
    return Polynomial((((name,), 1),))


def terms_of(extent: Extent) -> tuple[tuple[Monomial, int], ...]:
    return extent.terms if isinstance(extent, Polynomial) else (((), extent),)


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Extent:
    totals: dict[Monomial, int] = {(): 0}
    for monomial, coefficient in terms:
        totals[monomial] = totals.get(monomial, 0) + coefficient
    if not any(coefficient for monomial, coefficient in totals.items() if monomial):
        return totals[()]
    kept = (term for term in totals.items() if term[1])
    return Polynomial(tuple(sorted(kept, key=lambda term: (not term[0], list(map(str, term[0]))))))


def symbols_of(extent: Extent) -> Iterator[str]:
    for monomial, _ in terms_of(extent):
        for factor in monomial:
            yield from [factor] if isinstance(factor, str) else symbols_of(factor.dividend)


def evaluate(extent: Extent, value_of: Callable[[str], Any]) -> Any:
    """`extent` with a value for each symbol: a number, an extent, or whatever has `+ * //`."""
    if isinstance(extent, int):
        return extent

    def factor(part: str | Quotient) -> Any:
        if isinstance(part, str):
            return value_of(part)
        return evaluate(part.dividend, value_of) // part.divisor

    products = (
        reduce(operator.mul, map(factor, monomial)) * coefficient if monomial else coefficient
        for monomial, coefficient in extent.terms
    )
    return reduce(operator.add, products)


def substitute(extent: Extent, values: Mapping[str, Extent]) -> Extent:
    if isinstance(extent, int) or values.keys().isdisjoint(symbols_of(extent)):
        return extent
    result: Extent = evaluate(extent, lambda name: values.get(name, symbol(name)))
    return result


@lru_cache(maxsize=1024)
def exact_quotient(dividend: Extent, divisor: Extent) -> Extent | None:
    """The extent whose product with `divisor` is `dividend` for all sizes, if there is one."""
    quotient: Extent = 0
    leading, leading_coefficient = max(terms_of(divisor), key=_degree)
    while dividend != 0:
        monomial, coefficient = max(terms_of(dividend), key=_degree)
        if not leading_coefficient or coefficient % leading_coefficient:
            return None
        if Counter(leading) - Counter(monomial):
            return None
        rest = tuple(sorted((Counter(monomial) - Counter(leading)).elements(), key=str))
        term = _sum([(rest, coefficient // leading_coefficient)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def _degree(term: tuple[Monomial, int]) -> tuple[int, list[str]]:
    return len(term[0]), list(map(str, term[0]))


def solve(difference: Extent) -> dict[str, Extent] | None:
    """The value of one symbol for which `difference` is 0, if that is a size whatever the others.

    Of several such symbols it takes the one with the greatest number.
    """
    terms = terms_of(difference)
    common = math.gcd(*(coefficient for _, coefficient in terms))
    names = list(symbols_of(difference))
    for name in sorted(set(names), key=lambda name: (len(name), name), reverse=True):
        coefficient = dict(terms).get((name,), 0)
        if abs(coefficient) == common and names.count(name) == 1:
            value = symbol(name) - difference // coefficient
            if all(factor >= 0 for _, factor in terms_of(value)):
                return {name: value}
    return None


def keeps_all(part: slice) -> bool:
    """Whether a slice takes a whole axis in order, whatever its size."""
    return range(1 << 62)[part] == range(1 << 62)


def upper_bound(extents: Iterable[Extent]) -> Extent:
    """An extent that is at least 0 and each of `extents`, whatever the sizes are."""
    largest: dict[Monomial, int] = {}
    for extent in extents:
        for monomial, coefficient in terms_of(extent):
            largest[monomial] = max(largest.get(monomial, 0), coefficient)
    return _sum(largest.items())


_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
_MAX_TERMS = 1000


@lru_cache(maxsize=1024)
def parse_extent(text: str) -> Extent:
    """The inverse of `str`."""

    def read(node: ast.expr) -> Extent:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return symbol(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.BinOp(left, ast.FloorDiv(), ast.Constant(int(divisor))) if divisor > 0:
                return read(left) // divisor
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return bounded(_OPERATORS[type(op)](read(left), read(right)))
        raise ValueError

    try:
        return read(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Error(f"{text!r} is not a sum of products of sizes") from None


def bounded(extent: Extent) -> Extent:
    """`extent`, unless it is so long that its products would take for ever."""
    if sum(1 + len(monomial) for monomial, _ in terms_of(extent)) > _MAX_TERMS:
        raise Error("a size has too many terms")
    return extent
