"""Each workaround of lowering, beside the fault that makes it necessary."""

import pytest
from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, llvm
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError, VerifyException

import qdialect as qd

VECTOR_OPS = [
    "arith.extsi %x : vector<4xi8> to vector<4xi32>",
    "arith.sitofp %x : vector<4xi8> to vector<4xf32>",
    "arith.cmpi slt, %m, %m : vector<4xi1>\n%s = arith.andi %r, %m : vector<4xi1>",
    "arith.select %m, %x, %x : vector<4xi1>, vector<4xi8>",
    "llvm.select %m, %x, %x : vector<4xi1>, vector<4xi8>",
    "llvm.uitofp %x : vector<4xi8> to vector<4xf32>",
]


@pytest.mark.parametrize("op", VECTOR_OPS)
def test_vector_ops_that_xdsl_rejects(op):
    source = f"func.func @f(%x: vector<4xi8>, %m: vector<4xi1>) {{\n%r = {op}\nfunc.return\n}}"
    stock = Context()
    for dialect in (builtin.Builtin, func.Func, arith.Arith, llvm.LLVM):
        stock.load_dialect(dialect)
    with pytest.raises((ParseError, VerifyException)):
        Parser(stock, source).parse_module().verify()
    assert op.splitlines()[0] in qd.to_text(qd.parse(source))
