"""llvmlite, initialised for this machine and safe across `fork`. It is slow to import, so import this lazily.

Its public interface runs one call at a time, under a lock that it hides. To compile on several threads, this module and
`machine_code` use private names, which is why pyproject.toml bounds llvmlite's version from above.
"""

import os

from llvmlite import binding

__all__ = ["LOCK", "binding"]

# llvmlite holds this re-entrant lock in every call. Sharing it leaves no order of two locks to get wrong, which
# matters because the garbage collector may free a kernel, and so call LLVM, at any point.
LOCK = binding.ffi.lib._lock._lock

# Otherwise a child could inherit the lock from a thread that it does not have, and LLVM in the middle of a change.
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

binding.initialize_native_target()
binding.initialize_native_asmprinter()
binding.initialize_native_asmparser()
