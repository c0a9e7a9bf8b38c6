"""A unary op of one's own. On 8-bit codes it compiles to a table, like the built-in ones.

python examples/custom_op.py
"""

import numpy as np

import qdialect as qd


@qd.register_op
class SoftsignOp(qd.ArithmeticOp):
    name = "my.softsign"

    def formula(self, x):
        return x / (1 + abs(x))


def main():
    module = qd.build(
        lambda x: qd.q.apply("my.softsign", x, to=qd.quantized("int8", 1 / 128)),
        qd.tensor([None], qd.quantized("int8", 0.125)),
    )
    print(qd.to_text(module))
    print(qd.compile(module)(np.array([-128, -8, 0, 8, 127], np.int8)))


if __name__ == "__main__":
    main()
