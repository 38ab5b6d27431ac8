"""Arrays, DLPack, JIT memory, modules and saved files."""
