"""Reduces the equality of two programs to claims, and tries one method after another on each."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
from xdsl.dialects.func import FuncOp

from qdialect.ir import dtypes
from qdialect.ir.dtypes import Array
from qdialect.ir.errors import Error
from qdialect.ir.state import initial_states, input_count, output_count
from qdialect.proofs import enumeration, samples, steps
from qdialect.proofs.claims import Claim, Clock, Method, Proof, Witness, ancestors
from qdialect.proofs.graph import Graph, Node, filled, input_nodes

_FIRST_LOOK = 2
"""The seconds that the solver gets for a claim that compiled code is sure to decide."""


class Prover:
    """Tries to prove two functions equal, on the inputs that the types of `domain` allow."""

    def __init__(self, a: FuncOp, b: FuncOp, domain: FuncOp, seconds: float) -> None:
        self._a, self._b, self._domain, self._clock = a, b, domain, Clock(seconds)
        self._inputs: list[Node] = []
        self._proofs: list[Proof] = []
        self._paired: dict[tuple[Node, Node, bool], bool] = {}
        self._matched: set[Node] = set()
        """The ops of `b` that are not element-wise, and get the operands of such an op of `a`."""
        self.suspects: list[list[Array]] = []
        """Sets of inputs on which some part differs. The whole may still be equal on them."""
        self.obstacle = "they differ in more than element-wise ops"
        """Why there is no proof."""

    def prove(self, example: Sequence[Array]) -> str | None:
        """Says how it was proved. `example` is a set of inputs on which both have the same bits."""
        try:
            # The first try is much cheaper, and enough for a pass that only moves ops about.
            if self._are_equal(()):
                return "both are the same primitives"
            if not self._are_equal([*example, *initial_states(self._a)]):
                return None
        except (Error, RecursionError) as error:
            self.obstacle = str(error)
            return None
        if len(self._proofs) == 1:
            return self._proofs[0].detail
        methods = dict.fromkeys(proof.method for proof in self._proofs)
        return f"{len(self._proofs)} element-wise parts are equal, by {' and by '.join(methods)}"

    def _are_equal(self, example: Sequence[Array]) -> bool:
        """With an `example`, parts that agree on it are proved equal; without, none are."""
        self._inputs = input_nodes(self._domain, example)
        graph = Graph(self._inputs, lambda u, v: isinstance(self._decide(u, v, _QUICK), Proof))
        ours, known = graph.add(self._a), len(graph.opaque)
        theirs = graph.add(self._b)
        if not example:
            return ours == theirs and len(graph.opaque) == known
        is_output = (position < output_count(self._a) for position in range(len(ours)))
        if not all(map(self._pair, ours, theirs, is_output)):
            return False
        # An op that only `b` has could fail a call, even if no result depends on it.
        return self._matched.issuperset(graph.opaque[known:])

    def _pair(self, u: Node, v: Node, is_output: bool = False) -> bool:
        """Proves two nodes equal, with every method."""
        if (key := (u, v, is_output)) not in self._paired:
            self._paired[key] = u is v or self._pair_anew(*key)
        return self._paired[key]

    def _pair_anew(self, u: Node, v: Node, is_output: bool) -> bool:
        is_opaque = u.op is not None and not u.is_elementwise
        if is_opaque and u.operation == v.operation and len(u.operands) == len(v.operands):
            self._matched.add(v)
            return all(map(self._pair, u.operands, v.operands))
        methods = *_QUICK, self._ask_solver, enumeration.run_every_input
        found = self._decide(u, v, methods, is_output)
        if isinstance(found, Witness):
            self._suspect(found)
        elif found is None:
            self.obstacle = self._why_undecided(Claim(u, v)) if _is_comparable(u, v) else _SHAPES
        return isinstance(found, Proof)

    def _decide(
        self, u: Node, v: Node, methods: Sequence[Method], is_output: bool = False
    ) -> Proof | Witness | None:
        if not self._clock.left or not _is_comparable(u, v):
            return None
        # A value that both sides use may be taken as unknown. That often leaves fewer bits to try,
        # but a difference then proves nothing, as the value may never arise.
        shared = {node for node in ancestors([u]) & ancestors([v]) if node.is_elementwise}
        claims = [whole := Claim(u, v, nans_are_equal=is_output)]
        claims += [Claim(u, v, shared, nans_are_equal=is_output)] if shared else []
        for method in methods:
            for claim in claims[::-1]:
                found = method(claim, self._clock) if self._clock.left else None
                if isinstance(found, Proof):
                    self._proofs.append(found)
                    return found
                if found is not None and claim is whole:
                    return found
                if found is not None:
                    claims.remove(claim)
        return None

    def _ask_solver(self, claim: Claim, clock: Clock) -> Proof | Witness | None:
        if not _is_on_integers(claim) or find_spec("z3") is None:
            return None
        from qdialect.proofs.solver import solve

        seconds = _FIRST_LOOK if enumeration.fits_compiled_code(claim) else clock.limit / 4
        return solve(claim, min(seconds, clock.left))

    def _why_undecided(self, claim: Claim) -> str:
        if not self._clock.left:
            return "the time ran out"
        if not _is_on_integers(claim):
            return "there are too many inputs to try, and the solver takes no floats"
        if find_spec("z3") is None:
            return "there are too many inputs to try; install qdialect[proofs] for the solver"
        return "the solver gave up"

    def _suspect(self, witness: Witness) -> None:
        """Inputs that hold one value everywhere still do after a reshape, a slice and the like."""
        values = {}
        for node, value in witness.values.items():
            while node.operands and node.operands[0].dtype == node.dtype:
                node = node.operands[0]
            values[node] = value
        inputs = self._inputs[: input_count(self._a)]
        self.suspects.append([filled(node, values.get(node, _some_value(node))) for node in inputs])


_QUICK = (samples.sample_claim, enumeration.evaluate_every_input, steps.compare_steps)
_SHAPES = "their results may take their open sizes from other inputs"


def _some_value(node: Node) -> Array:
    return np.asarray(1 if node.sample is None or not node.sample.size else node.sample.flat[0])


def _is_on_integers(claim: Claim) -> bool:
    nodes = (*claim.variables, *claim.constants, *claim.steps)
    return all(node.dtype in dtypes.INTEGERS | {dtypes.BOOL} for node in nodes)


def _is_comparable(u: Node, v: Node) -> bool:
    """Whether equal elements make equal tensors: wherever `u` has a shape, `v` has the same."""
    ours, theirs = ancestors([u]), ancestors([v])
    return (
        (u.dtype, u.shape) == (v.dtype, v.shape)
        and all(node in ours for node in theirs if None in node.shape and not node.is_elementwise)
        and all(node.dtype.kind != "c" and 0 not in node.shape for node in ours | theirs)
    )
