"""The back end that writes LLVM text, and has llvmlite compile it."""
