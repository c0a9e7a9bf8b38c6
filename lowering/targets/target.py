"""A target: a CPU's features, and the `qv` ops and whole kernels that it does well."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from xdsl.ir import Attribute

from qdialect.ir.errors import Error
from qdialect.lowering.kernels.contraction import ContractionKernel
from qdialect.lowering.kernels.general import GENERAL_KERNELS
from qdialect.lowering.machine import Core, Machine
from qdialect.lowering.vector.emitter import Value, bits_of, concatenate, vector

Rule = Callable[..., Value | None]
"""`rule(op, *operands)` emits the instructions for a fixed-point vector op."""

_RuleT = TypeVar("_RuleT", bound=Rule)


@dataclass(frozen=True, eq=False)
class Architecture:
    """An instruction set: its CPUs, its rules and its intrinsics."""

    name: str
    baseline: str
    """LLVM's name for the CPU that `generic` stands for."""
    cpus: Mapping[str, str]
    """By LLVM's name, the features of each CPU that matter here."""
    registers: Mapping[str, tuple[int, int]]
    """Bytes in a vector register and their number, by feature. The first that is present wins."""
    core: Core = Core()
    pairs_wide_lanes: bool = False
    """Whether widening to 64 bits is cheapest on even and odd lanes apart."""
    fused_dots: Mapping[int, str] = field(default_factory=dict)
    """By the width of the factors, the feature that gives a dot product in one instruction."""
    index_bits: int = 64
    assumed: str = ""
    """Features that every CPU is taken to have."""
    refused: str = ""
    """Features that code must not use on any CPU."""
    abi: str = ""
    bare_triples: Mapping[str, str] = field(default_factory=dict)
    """For each CPU that runs without an operating system, the triple that its name implies."""
    tunings: Mapping[str, str] = field(default_factory=dict)
    """For some CPUs, another one for which LLVM is to schedule their code."""
    synonyms: Mapping[str, str] = field(default_factory=dict)
    """One name for features that admit the same intrinsics."""
    rules: dict[tuple[str, str], list[tuple[str, Rule]]] = field(default_factory=dict)
    kernels: list[tuple[str, ContractionKernel]] = field(default_factory=list)
    """Generators of whole kernels that come before the general ones, each with its feature."""
    intrinsics: dict[str, frozenset[str]] = field(default_factory=dict)

    def rule(self, op: str, signatures: str, *, needs: str) -> Callable[[_RuleT], _RuleT]:
        """Decorates a rule for comma-separated signatures. The first rule that fits is used."""

        def register(rule: _RuleT) -> _RuleT:
            for signature in signatures.split(", "):
                self.rules.setdefault((op, signature), []).append((needs, rule))
            return rule

        return register

    def instruction(self, *forms: tuple[int, str, str]) -> "Instruction":
        """Declares an instruction by its forms: register bytes, intrinsic and features."""
        self.intrinsics.update({name: frozenset(needs.split()) for _, name, needs in forms})
        return Instruction([(size, name) for size, name, _ in forms])


@dataclass(frozen=True)
class Target:
    architecture: Architecture
    triple: str
    cpu: str
    features: frozenset[str]
    """The features that code may use. Rules and intrinsics are chosen by these."""
    absent: frozenset[str] = frozenset()
    """Features that LLVM must not use, whatever the CPU's name implies."""
    granted: frozenset[str] = frozenset()
    """Abilities that only a process which has asked its system for them may use."""
    prefers_size: bool = False
    reports_frames: bool = False
    """Whether LLVM is to say how much stack each function takes."""

    @cached_property
    def _abilities(self) -> frozenset[str]:
        return (
            self.features
            | self.granted
            | {self.architecture.synonyms.get(f, f) for f in self.features}
        )

    @property
    def llvm_features(self) -> str:
        """As LLVM takes them, such as `-sse4a,+avx2`."""
        present = sorted({*self.features, *self.architecture.assumed.split()})
        absent = sorted({*self.absent, *self.architecture.refused.split()})
        return ",".join([*(f"-{f}" for f in absent), *(f"+{f}" for f in present)])

    @cached_property
    def machine(self) -> Machine:
        architecture, abilities = self.architecture, self._abilities
        registers = architecture.registers.items()
        vector_bytes, count = next(shape for needs, shape in registers if needs in {"", *abilities})
        dots = [signature for op, signature in architecture.rules if op == "qv.dot"]
        return Machine(
            vector_bytes,
            count,
            replace(architecture.core, prefers_size=self.prefers_size),
            pairs_wide_lanes=architecture.pairs_wide_lanes and bool(self.features),
            has_fma=self.rule_for("qv.fma", "f32 f32 f32 f32") is not None,
            has_rounding_shift=self.rule_for("qv.rounding_shift", "i32 i32 i32") is not None,
            has_matrix_unit=self.rule_for("qv.matrix_shape", "i32") is not None,
            dots=frozenset(dot for dot in dots if self.rule_for("qv.dot", dot)),
            fused_dot_bits=frozenset(
                bits for bits, needs in architecture.fused_dots.items() if needs in abilities
            ),
            intrinsics=frozenset(
                name for name, needs in architecture.intrinsics.items() if needs <= abilities
            ),
        )

    @property
    def kernels(self) -> tuple[ContractionKernel, ...]:
        """The generators that may compute a `qk.contract`. The first that wants it gets it."""
        abilities = {"", *self._abilities}
        own = [kernel for needs, kernel in self.architecture.kernels if needs in abilities]
        return (*own, *GENERAL_KERNELS)

    def rule_for(self, op: str, signature: str) -> Rule | None:
        rules = self.architecture.rules.get((op, signature), ())
        return next((rule for needs, rule in rules if needs in self._abilities), None)


@dataclass(frozen=True)
class Instruction:
    """One operation at each register size that has it, from the smallest."""

    forms: list[tuple[int, str]]
    _chosen: dict[Hashable, tuple[int, str]] = field(default_factory=dict, compare=False)

    def form_for(self, machine: Machine, size: int) -> tuple[int, str]:
        """The widest usable form that `size` bytes fill, or else the smallest."""
        key = machine.intrinsics, machine.vector_bytes, size
        if key not in self._chosen:
            usable = [
                f for f in self.forms if f[1] in machine.intrinsics and f[0] <= machine.vector_bytes
            ]
            if not usable:
                raise Error(f"this CPU lacks {self.forms[0][1]}")
            self._chosen[key] = next((f for f in reversed(usable) if f[0] <= size), usable[0])
        return self._chosen[key]

    def __call__(self, element: Attribute, *operands: Value) -> Value:
        """Applies the instruction a register at a time to operands of one size in bytes."""
        emitter, size = operands[0].emitter, operands[0].lanes * operands[0].bits // 8
        register, name = self.form_for(emitter.machine, size)
        type = vector(element, 8 * register // bits_of(element))
        if register == size:
            return emitter.call_intrinsic(name, type, *operands)
        pieces = zip(*(registers_of(operand, register) for operand in operands))
        results = [emitter.call_intrinsic(name, type, *piece) for piece in pieces]
        return concatenate(results).part(0, 8 * size // bits_of(element))


def registers_of(x: Value, size: int) -> list[Value]:
    """`x` in pieces of `size` bytes. The last is filled up with repeated lanes."""
    lanes = 8 * size // x.bits
    return [x.part(start, lanes) for start in range(0, x.lanes, lanes)]


def by_level(*levels: tuple[str, str]) -> dict[str, str]:
    """A table of CPUs from pairs of features and the names that have just those."""
    return {cpu: features for features, cpus in levels for cpu in cpus.split()}
