"""From vector code to the llvm dialect, to LLVM IR and machine code."""
