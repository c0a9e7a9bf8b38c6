"""`tosa-to-q` and `q-to-tosa`: between the q dialect and MLIR's standard for integer networks."""
