"""The constraints that ops put on their operands and results.

They say what holds of every form of an op. What depends on the form, such as which types must be
equal unless they are quantized, is checked by the op's `check_types`.
"""

from xdsl.dialects.builtin import AnyFloatConstr, IntegerType, TensorType, i1, i32, i64
from xdsl.ir import SSAValue
from xdsl.irdl import AttrConstraint, AttrSetConstraint, base, operand_def, opt_operand_def

ANY_TENSOR: AttrConstraint = base(TensorType)
FLOAT_TENSOR: AttrConstraint = TensorType.constr(AnyFloatConstr)
INTEGER_TENSOR: AttrConstraint = TensorType.constr(base(IntegerType))
INDEX_TENSOR: AttrConstraint = TensorType.constr(AttrSetConstraint.get(i32, i64))
BOOL_TENSOR: AttrConstraint = TensorType.constr(i1)


def scaled_operand_def() -> tuple[SSAValue, SSAValue | None, SSAValue | None]:
    """Declares an input with its run-time parameters, as `x, x_scale, x_zero_point`."""
    return operand_def(ANY_TENSOR), opt_operand_def(FLOAT_TENSOR), opt_operand_def(INTEGER_TENSOR)


def opt_scaled_operand_def() -> tuple[SSAValue | None, SSAValue | None, SSAValue | None]:
    """As `scaled_operand_def`, for a last input that may be left out."""
    return opt_operand_def(ANY_TENSOR), *scaled_operand_def()[1:]
