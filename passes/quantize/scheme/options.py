"""The options of `qd.quantize` that say what the quantized program should look like."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

from qdialect.ir.attributes import ProfileAttr, check_known
from qdialect.ir.errors import Error
from qdialect.ir.io_types import IODataType, IOTypeLike
from qdialect.passes.quantize.scheme.formats import NumberFormat, activation_format, weight_format

Selector: TypeAlias = str | int
"""Picks ops by op name, by a model's operator name, by tensor name or by index."""


@dataclass(frozen=True)
class Precision:
    """The options that may differ from layer to layer."""

    activations: str = "static"
    activation_bits: int | str = 8
    symmetric_activations: bool | None = None
    weight_bits: int | str = 8
    symmetric_weights: bool = True
    per_channel: bool = True
    block_size: int | None = None
    power_of_two: bool = False
    weight_rounding: str = "nearest"
    correct_bias: bool = False

    def __post_init__(self) -> None:
        check_known("kind of activations", self.activations, ("static", "dynamic", "float"))
        check_known("weight rounding", self.weight_rounding, ("nearest", "gptq"))
        if self.block_size is not None:
            if not isinstance(self.block_size, Integral) or self.block_size < 2:
                raise Error(f"block_size is a number of weights from 2, not {self.block_size!r}")
            if not self.per_channel:
                raise Error("blocks lie within a channel, so block_size needs per_channel")
        _ = self.weight_format, self.activation_format  # These check the widths.

    @cached_property
    def weight_format(self) -> NumberFormat:
        return weight_format(
            self.weight_bits,
            symmetric=self.symmetric_weights,
            power_of_two=self.power_of_two,
            in_blocks=self.block_size is not None,
        )

    @cached_property
    def activation_format(self) -> NumberFormat:
        return activation_format(
            self.activation_bits,
            symmetric=self.symmetric_activations,
            power_of_two=self.power_of_two,
        )

    @property
    def needs_moments(self) -> bool:
        """Whether the weights or the bias depend on the calibration inputs."""
        return self.weight_rounding == "gptq" or self.correct_bias

    def changed(self, options: object) -> Precision:
        """This with the options of one entry of `layers`."""
        if not isinstance(options, Mapping):
            raise Error(f'expected options such as {{"weight_bits": 8}}, not {options!r}')
        for name in options:
            check_known("option", name, [known.name for known in fields(self)])
        return replace(self, **options)


@dataclass(frozen=True)
class Scheme:
    """All the options. `precision` holds for each op, but for what `layers` changes."""

    precision: Precision = Precision()
    layers: Mapping[Selector, Mapping[str, Any]] = field(default_factory=dict)
    keep_float: Iterable[Selector] | Selector = ()
    profile: str | None = None
    input_type: IOTypeLike | None = None
    output_type: IOTypeLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.layers, Mapping):
            raise Error('layers maps ops to options, as in {"q.conv": {"weight_bits": 4}}')
        if self.profile is not None:
            ProfileAttr.check_name(self.profile)

    @property
    def takes_codes(self) -> bool:
        return self.input_type is not None and IODataType.parse(self.input_type).is_quantized

    @property
    def gives_codes(self) -> bool:
        return self.output_type is not None and IODataType.parse(self.output_type).is_quantized
