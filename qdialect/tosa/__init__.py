"""The ops of TOSA 1.0, in LLVM 22's syntax. `passes/tosa` converts them to q ops and back."""
