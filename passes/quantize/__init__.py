"""`q-quantize`: from float ops between dequantize and quantize to ops on quantized types."""

from dataclasses import dataclass, fields
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qdialect.array_files import read_input_sets
from qdialect.ir import signature
from qdialect.ir.errors import Error
from qdialect.ops.base import TensorOp
from qdialect.ops.elementwise import ReinterpretingOp
from qdialect.passes.declutter.canonical import Canonicalize
from qdialect.passes.declutter.casts import DropCodePreservingOps, convert_quant_casts
from qdialect.passes.declutter.scales import ScalesToTypes
from qdialect.passes.quantize import post_training
from qdialect.passes.quantize.calibration.ranges import Method
from qdialect.passes.quantize.calibration.ranges_file import read_json, read_ranges
from qdialect.passes.quantize.calibration.sets import checked_sets
from qdialect.passes.quantize.groups.fusing import (
    FollowFloatProduct,
    QuantizeSandwich,
    warn_of_floats,
)
from qdialect.passes.quantize.groups.moving import (
    DelayDequantize,
    QuantizeCodes,
    QuantizeParts,
    ReadCodes,
)
from qdialect.passes.quantize.groups.preparing import JoinBias, MergePairs, QuantizeWeights
from qdialect.passes.quantize.scheme.options import Precision, Scheme
from qdialect.passes.quantize.scheme.plan import Plan
from qdialect.passes.rules import Rule, apply_rules


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Turns dequantize, float op, quantize into the op on quantized types.

    The op takes the profile of the quantize, whose recipe may give other bits than the floats did.
    A float op with other users stays for them. Under `onnxruntime` and `tract`, only those groups
    are fused that the runtime fuses. A convolution or a matrix product that stays in float,
    although a factor is dequantized, causes a warning.

    With any option, it quantizes a float program instead, as `qd.quantize` does. `calibration`
    names files of inputs, as `qrun` takes them, or else `ranges` a file from `qrun --calibrate`.
    `layers` names a JSON file. The other options are those of `qd.quantize`.
    """

    name = "q-quantize"

    ranges: str | None = None
    activation_bits: int | str = 8
    weight_bits: int | str = 8
    per_channel: bool = True
    keep_float: tuple[str | int, ...] = ()
    profile: str | None = None
    input_type: str | int | None = None
    output_type: str | int | None = None
    calibration: tuple[str, ...] = ()
    method: str = Method.name
    percentile: int | float = Method.percentile
    protect: bool = True
    activations: str = "static"
    symmetric_activations: bool | None = None
    symmetric_weights: bool = True
    block_size: int | None = None
    power_of_two: bool = False
    weight_rounding: str = "nearest"
    correct_bias: bool = False
    layers: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self != QuantizePass():
            quantized = self._quantized(op)
            op.body.detach_block(0)
            quantized.body.move_blocks(op.body)
            return
        convert_quant_casts(op)
        if not any(isinstance(inner, TensorOp) and inner.is_quantized for inner in op.walk()):
            return apply_rules(op, [])  # Only the tidying is left, and once is enough.
        apply_rules(op, [ScalesToTypes(), Canonicalize(ReinterpretingOp), MergePairs()])
        apply_rules(op, [DelayDequantize(), ReadCodes(), JoinBias(), QuantizeWeights()])
        fusions: list[Rule[Any]] = [
            QuantizeCodes(),
            QuantizeParts(),
            QuantizeSandwich(),
            DropCodePreservingOps(),
        ]
        apply_rules(op, fusions)
        apply_rules(op, [FollowFloatProduct()])
        warn_of_floats(op)

    def _quantized(self, module: ModuleOp) -> ModuleOp:
        precision = Precision(**{f.name: getattr(self, f.name) for f in fields(Precision)})
        layers: Any = {} if self.layers is None else read_json(self.layers)
        boundary = self.input_type, self.output_type
        plan = Plan(module, Scheme(precision, layers, self.keep_float, self.profile, *boundary))
        infos = signature.inputs_of(plan.function)
        sets = checked_sets(
            module, read_input_sets(self.calibration, infos) if self.calibration else []
        )
        if not sets and plan.ops_with_moments:
            raise Error('GPTQ and bias correction need inputs, as in calibration="inputs.npy"')
        if self.ranges is not None:
            ranges, keep_float = read_ranges(self.ranges, plan.names.values())
            found = post_training.Calibration(lambda name, format: ranges[name], keep_float)
        elif not sets and plan.needs_ranges:
            raise Error(
                'the options of q-quantize need ranges="FILE.json" or calibration="inputs.npy"'
            )
        else:
            method = Method(self.method, self.percentile)
            found = post_training.calibrate(plan, sets, method, protect=self.protect)
        return post_training.quantize(plan, found, sets)
