"""From loop IR to LLVM text or C; targets; the build driver."""
