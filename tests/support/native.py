"""Kernels written in LLVM text or C, to test the run time without the compiler."""

from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.llvm import binding
from tvmlite._runtime.module import Module
from tvmlite._runtime.program import Program
from tvmlite._runtime.signature import Signature


def object_code(text):
    """Compile LLVM text for the oldest CPU of this machine's family."""
    machine = binding.Target.from_default_triple().create_target_machine(reloc="pic", codemodel="small")
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        return machine.emit_object(module)


def module_of(text, params=(), **fields):
    """Return a module whose one kernel, named f, is the function @kernel of `text`."""
    signature = Signature("f", tuple(params), **fields)
    return Module(Program({"kernel": signature}, host_cpu(), "llvm", source=text, code=object_code(text)))


def slot_recorder(params, symbols=()):
    """Return a module that copies its slots to its last parameter, which must be an int64 array of that many."""
    count = len(params) + len(symbols)
    text = f"""
    declare ptr @memcpy(ptr, ptr, i64)
    define i32 @kernel(ptr %args, ptr %runtime) {{
      %place = getelementptr i64, ptr %args, i64 {len(params) - 1}
      %out = load ptr, ptr %place
      call ptr @memcpy(ptr %out, ptr %args, i64 {8 * count})
      ret i32 0
    }}"""
    return module_of(text, params, symbols=tuple(symbols), work=count)


C_ABI = """
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>
typedef union { void *p; int64_t i; double f; } Slot;
typedef struct Runtime Runtime;
struct Runtime {
  int32_t (*parallel)(Runtime *, int32_t (*)(void *, Runtime *, int64_t, int64_t), void *, int64_t);
  void *(*allocate)(Runtime *, int64_t);
  void (*release)(Runtime *, void *);
  int32_t (*fail)(Runtime *, int32_t, const int64_t *, int32_t);
  int32_t (*callback)(Runtime *, int32_t, Slot *);
};
"""


def c_module(text, *signatures):
    """Return a module of C kernels, whose functions have the names of their signatures."""
    functions = {signature.name: signature for signature in signatures}
    return Module(Program(functions, host_cpu(), "c", source=C_ABI + text, options=("-O1",)))
