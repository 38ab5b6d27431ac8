"""One launch of a GPU kernel. Its threads are loops around all of it, whichever stages bind them and where.

    for blockIdx.x in thread_extent(8, "blockIdx.x"):
        the allocations in "shared"
        for threadIdx.y in thread_extent(4, "threadIdx.y"):
            the allocations in "warp"
            for threadIdx.x in thread_extent(32, "threadIdx.x"):
                what each thread does

The iterations run at the same time. At a `BARRIER`, each waits for all those of its block.
"""

from collections.abc import Callable

from tvmlite._core.ir.expr import Call, PrimExpr, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.stmt import Evaluate, For, ForKind, Stmt
from tvmlite._lower.loops import Loop
from tvmlite._te.threads import TAGS, identity_of, tags_sharing

BARRIER = Evaluate(Call("int32", "tir.tvm_storage_sync", ["shared"]))


class Launch:
    """The threads that the stages of a kernel bind, and the storage that several threads have in common."""

    def __init__(self) -> None:
        # The variable that stands for that of each of the user's thread axes.
        self.variables: dict[Var, Var] = {}
        # Those of all loops in the kernel, on which neither an extent of threads nor common storage may depend.
        self.inside: set[Var] = set()
        self._threads: dict[object, IterVar] = {}
        self._extents: dict[Var, PrimExpr] = {}
        self._allocations: list[tuple[str, Callable[[Stmt], Stmt]]] = []

    def variable(self, thread: IterVar) -> Var:
        own = IterVar(None, thread.var.name, IterVar.ThreadIndex, thread.thread_tag)
        self.variables[thread.var] = self._threads.setdefault(identity_of(thread), own).var
        return self.variables[thread.var]

    def extent(self, thread: IterVar, wanted: PrimExpr) -> PrimExpr:
        """Return how many of `thread` there are. Its own domain decides, or else the first loop that is bound to it."""
        return self._extents.setdefault(self.variable(thread), wanted if thread.dom is None else thread.dom.extent)

    def sharing(self, scope: str) -> list[Loop]:
        """Return the loops of the threads that have `scope` in common."""
        threads = (thread.var for thread in self._threads.values() if thread.thread_tag in tags_sharing(scope))
        return [Loop(variable, as_index(0), self._extents[variable]) for variable in threads]

    def allocate(self, scope: str, allocation: Callable[[Stmt], Stmt]) -> None:
        self._allocations.append((scope, allocation))

    def around(self, body: Stmt) -> Stmt:
        """Return `body` in the loops of all threads, with each allocation just outside those that share it."""
        for tag in reversed(TAGS):
            for thread in reversed(self._threads.values()):
                if thread.thread_tag == tag:
                    body = For(thread.var, 0, self._extents[thread.var], ForKind.THREAD_BINDING, body, thread)
            for scope, allocation in self._allocations:
                body = allocation(body) if tags_sharing(scope)[0] == tag else body
        return body
