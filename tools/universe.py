"""What stock `xdsl-opt` finds through the `xdsl.universe` entry point.

Every start of `xdsl-opt` imports this, so the language is imported only once it is used.
"""

from xdsl.ir import Dialect
from xdsl.universe import Universe

from qdialect.passes import PASSES


def _q() -> Dialect:
    from qdialect.dialect import q_dialect
    from qdialect.tools.common.extensions import load_extensions

    load_extensions()
    return q_dialect()


def _quant() -> Dialect:
    from qdialect.dialect import Quant

    return Quant


UNIVERSE = Universe(all_dialects={"q": _q, "quant": _quant}, all_passes=dict(PASSES))
