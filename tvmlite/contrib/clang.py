"""C to LLVM text, for the import_llvm pragma."""

from tvmlite._runtime.contrib.clang import create_llvm, find_clang

__all__ = ["create_llvm", "find_clang"]
