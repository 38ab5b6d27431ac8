"""The threads of a GPU, by their tags, and which of them have each scope of memory in common."""

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.iteration import IterVar

# An FPGA's pipeline is to its kernel what a block is.
BLOCKS = ("pipeline", "blockIdx.z", "blockIdx.y", "blockIdx.x")
# A kernel may have any number of these. They act as threads, though one real thread runs them all.
VIRTUAL = ("vthread", "vthread.z", "vthread.y", "vthread.x", "cthread")
THREADS = ("threadIdx.z", "threadIdx.y", "threadIdx.x")
# Outermost first.
TAGS = (*BLOCKS, *VIRTUAL, *THREADS)
_SHARING = {"global": TAGS, "shared": (*VIRTUAL, *THREADS), "warp": ("threadIdx.x",)}


def tags_sharing(scope: str) -> tuple[str, ...]:
    """Return the threads that see one copy of what is stored in `scope`. Any other scope is each thread's own."""
    return _SHARING.get(scope.partition(".")[0], ())


def identity_of(thread: IterVar) -> object:
    """Return what tells a thread from the others of its kernel."""
    return thread if thread.thread_tag in VIRTUAL else thread.thread_tag


def as_thread(value: object) -> IterVar:
    if not isinstance(value, IterVar):
        raise TVMTypeError(f"expected a GPU thread from te.thread_axis, got {type(value).__name__}")
    if value.thread_tag not in TAGS:
        raise TVMValueError(f"the tag of a GPU thread is one of {', '.join(TAGS)}; got {value.thread_tag!r}")
    return value
