"""`q-quantize`: from float ops between dequantize and quantize to ops on quantized types."""

from dataclasses import dataclass, fields
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qdialect.ir.errors import Error
from qdialect.ops.elementwise import ReinterpretingOp
from qdialect.passes.declutter.canonical import Canonicalize
from qdialect.passes.declutter.casts import DropCodePreservingOps, convert_quant_casts
from qdialect.passes.declutter.scales import ScalesToTypes
from qdialect.passes.quantize.calibration.ranges_file import read_ranges
from qdialect.passes.quantize.calibration.rewrite import Quantizer, Scheme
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
from qdialect.passes.rules import Rule, apply_rules


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Turns dequantize, float op, quantize into the op on quantized types.

    The op takes the profile of the quantize, whose recipe may give other bits than the floats did.
    A float op with other users stays for them. Under `onnxruntime` and `tract`, only those groups
    are fused that the runtime fuses. A convolution or a matrix product that stays in float,
    although a factor is dequantized, causes a warning.

    With `ranges`, a file from `qrun --calibrate`, it quantizes a float program instead. The other
    options are then those of `qd.quantize`.
    """

    name = "q-quantize"

    ranges: str | None = None
    activation_bits: int = 8
    weight_bits: int = 8
    per_channel: bool = True
    keep_float: tuple[str | int, ...] = ()
    profile: str | None = None
    input_type: str | int | None = None
    output_type: str | int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.ranges is not None:
            return self._apply_ranges(self.ranges, op)
        if self != QuantizePass():
            raise Error('the options of q-quantize need ranges="FILE.json"')
        convert_quant_casts(op)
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

    def _apply_ranges(self, path: str, module: ModuleOp) -> None:
        scheme = Scheme(**{field.name: getattr(self, field.name) for field in fields(Scheme)})
        quantizer = Quantizer(module, scheme)
        result = quantizer.finish(quantizer.build(read_ranges(path, quantizer.names.values())))
        module.body.detach_block(0)
        result.body.move_blocks(module.body)
