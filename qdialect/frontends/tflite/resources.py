"""The operators on resource variables."""

from qdialect.builder import Tensor
from qdialect.frontends.tflite.constants import computed
from qdialect.frontends.tflite.nodes import Operator, converts
from qdialect.frontends.tflite.variables import Resource, Variables
from qdialect.ir.errors import Error


@converts("VAR_HANDLE", inputs=0)
def var_handle(op: Operator) -> Tensor:
    """Names a state. Subgraphs may be given the handle."""
    return op.model.variables.handle(Resource(op.options["container"], op.options["shared_name"]))


@converts("READ_VARIABLE", inputs=1)
def read_variable(op: Operator, handle: Tensor) -> Tensor:
    """Any type. A variable that nothing has set is 0."""
    variables = op.model.variables
    return variables.read(variables.resource_of(handle), op.results[0])


@converts("ASSIGN_VARIABLE", inputs=2)
def assign_variable(op: Operator, handle: Tensor, value: Tensor) -> list[Tensor]:
    """Any type, in one shape for each variable."""
    variables = op.model.variables
    variables.write(variables.resource_of(handle), value)
    return []


@converts("CALL_ONCE", inputs=0)
def call_once(op: Operator) -> list[Tensor]:
    """Runs as the file is read, and gives the states their initial values."""
    [subgraph], variables = op.subgraphs(), op.model.variables
    op.model.variables = assigned = Variables()
    try:
        op.model.run(subgraph, [])
    finally:
        op.model.variables = variables
    for name, value in assigned.current.items():
        if name in variables.current or (initial := computed(value)).constant is None:
            raise Error("can only set variables to constants, before their first use")
        variables.declare(name, initial)
    return []
