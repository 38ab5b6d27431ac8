"""A stage: the loops of one operation, and where they run. Each primitive checks its arguments, then records them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.intrinsics import message, quoted
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_condition, as_index
from tvmlite._core.ir.protocols import ExprLike
from tvmlite._core.ir.walk import uses
from tvmlite._core.portable import Portable
from tvmlite._te.call_sites import CallSite, call_site
from tvmlite._te.layout import Layout, transformed
from tvmlite._te.operations import ComputeOp, PlaceholderOp, ScanOp, TensorComputeOp
from tvmlite._te.relations import Fuse, Merge, Origins, Relation, Replacement, Singleton, Split
from tvmlite._te.tensor import Operation, Requirement, Tensor, as_list
from tvmlite._te.tensor_intrinsics import TensorIntrin
from tvmlite._te.threads import THREADS, as_thread, identity_of

_KIND_NAMES = {IterVar.DataPar: "a data axis", IterVar.CommReduce: "a reduction axis", IterVar.Ordered: "a scan axis"}


@dataclass(eq=False)
class IterVarAttr(Portable):
    """What a schedule says of one axis besides its place."""

    iter_type: int = IterVar.DataPar
    tensor_intrin: TensorIntrin | None = None
    pragma_keys: list[str] = field(default_factory=list)
    pragma_values: list[Any] = field(default_factory=list)
    prefetch_data: list[Tensor] = field(default_factory=list)
    prefetch_offset: list[PrimExpr] = field(default_factory=list)
    dim_align_factor: int = 0
    dim_align_offset: int = 0
    # The call that set `iter_type`.
    site: CallSite | None = None
    # The tensors that `Stage.stream` prefetches over this loop, each with its lead.
    streams: list[tuple[Tensor, PrimExpr]] = field(default_factory=list)
    bind_thread: IterVar | None = None


class Stage(Portable):
    """The schedule of one operation, or of a group of them. `leaf_iter_vars` is its loop order."""

    # What became of the loops that primitives replaced, for the stages that are computed at them.
    _replacements: tuple[Replacement, ...] = ()
    # The stages and groups that a group holds directly.
    num_child_stages = 0
    # What `set_store_predicate` and `env_threads` record.
    store_predicate: PrimExpr | None = None
    predicated_at: CallSite | None = None
    launched_threads: tuple[IterVar, ...] = ()

    def __init__(self, op: Operation | None) -> None:
        # `op` is the present definition, and `origin_op` the first. Both are None for a group. Neither is typed as an
        # `Operation`, so that a user's `s[B].op.axis` passes a type checker.
        self.origin_op: Any = op
        self.scope = ""
        self.is_output = False
        self.is_added = False  # by cache_read, cache_write or rfactor
        # The user's operation whose definition this stage carries, after caching or factoring moved it here.
        self.defined_by = op
        # Where it runs: in a loop of another stage, inside its readers, or as its group does.
        self.attach_stage: Stage | None = None
        self.attach_ivar: IterVar | None = None
        self.is_inlined = False
        self.group: Stage | None = None
        # The last call that placed this stage, and the last that reordered it.
        self.placed_at: CallSite | None = None
        self.reordered_at: CallSite | None = None
        # The changes of layout, in order. Readers keep the op that they were written against, so `versions` maps each
        # op that this stage has had to the number of changes that are already in it.
        self.layouts: list[Layout] = []
        self.versions: dict[Operation, int] = {}
        # The name and the code of each pragma that imports some.
        self.imports: list[tuple[str, str]] = []
        self._restart(op)

    def _restart(self, op: Operation | None) -> None:
        """Take `op` as the definition, with the default loops."""
        self._redefine(op)
        self._leaves: list[IterVar] = [] if op is None else op.root_axes()
        self.all_iter_vars = list(self._leaves)
        self.relations: list[Relation] = []
        self.iter_var_attrs: dict[IterVar, IterVarAttr] = {}
        if isinstance(op, TensorComputeOp):
            marker = self._derive("intrinsic", IterVar.DataPar)
            self.relations.append(Singleton(marker))
            outer = [axis for axis in self._leaves if axis not in op._intrinsic_axes]
            self._leaves = [*outer, marker, *op._intrinsic_axes]
            self.tensorize(marker, op.intrin)

    def _hand_over(self, op: Operation, origins: Origins) -> None:
        """Record that the loops of `op` take the place of the present ones."""
        self._replacements += (Replacement(list(self._leaves), list(self.relations), op, origins),)

    def _redefine(self, op: Operation | None) -> None:
        self.op: Any = op
        if op is not None:
            self.versions[op] = len(self.layouts)

    def _groups(self) -> list["Stage"]:
        """Return the groups around this stage, innermost first."""
        return [] if self.group is None else [self.group, *self.group._groups()]

    def placing_stage(self) -> "Stage":
        """Return this stage if it was placed, or else the innermost group around it that was."""
        return self if self.placed_at or self.group is None else self.group.placing_stage()

    def split_requirements(self) -> list[Requirement]:
        """Return the checks that symbolic split factors need when the kernel runs."""
        requirements = []
        for split in self.relations:
            if isinstance(split, Split) and not isinstance(split._size, IntImm):
                subject = f"stage {quoted(self.name)}: a split of {quoted(split.parent.var.name)}"
                text = message(subject + " needs a size of at least 1, got {0}", split._size)
                requirements.append((split._size >= 1, text))
        return requirements

    @property
    def leaf_iter_vars(self) -> list[IterVar]:
        return list(self._leaves)

    @property
    def name(self) -> str:
        return "group" if self.op is None else self.origin_op.name

    def same_as(self, other: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        return f"Stage({self.name!r})"

    def refusal(self, reason: str, site: CallSite | None = None) -> TVMValueError:
        """Return the error for an illegal schedule. `site` is the primitive's call, if that is not the present one."""
        return TVMValueError(f"stage {self.name!r}: {reason}\n  at {site or call_site()}")

    def _wrong_type(self, reason: str) -> TVMTypeError:
        return TVMTypeError(str(self.refusal(reason)))

    def _integer(self, role: str, value: object) -> int:
        if not isinstance(value, Integral | IntImm):
            raise self._wrong_type(f"{role} must be a constant integer, got {value!r}")
        return int(value)

    def _position(self, primitive: str, axis: object) -> int:
        """Return the place of `axis` among the loops, or say why it has none."""
        if not isinstance(axis, IterVar):
            hint = "; take it from op.axis or op.reduce_axis" if isinstance(axis, Var) else ""
            raise self._wrong_type(f"{primitive} needs an axis, got {type(axis).__name__}{hint}")
        if axis in self._leaves:
            return self._leaves.index(axis)
        raise self.refusal(f"{primitive} cannot use the axis {axis.var.name!r}: {self.why_absent(axis)}")

    def why_absent(self, axis: IterVar) -> str:
        """Return why `axis` is not among the loops."""
        for relation in self.relations:
            if isinstance(relation, Split) and relation.parent is axis:
                return f"it is already split into {relation.outer.var.name!r} and {relation.inner.var.name!r}"
            if isinstance(relation, Fuse) and axis in (relation.outer, relation.inner):
                return f"it is already fused into {relation.fused.var.name!r}"
        loops = [leaf.var.name for leaf in self._leaves]
        if any(axis in op.root_axes() for op in self.versions):
            return f"cache_write, rfactor or transform_layout replaced it; the loops are now {loops}"
        return f"it belongs to another stage; the loops of this one are {loops}"

    def _derive(self, name: str, kind: int, like: IterVar | None = None) -> IterVar:
        axis = IterVar(None, Var(name, "int32" if like is None else like.dtype), kind)
        self.all_iter_vars.append(axis)
        return axis

    def _attributes(self, axis: IterVar) -> IterVarAttr:
        return self.iter_var_attrs.setdefault(axis, IterVarAttr())

    def _check_not_tensorized(self, primitive: str, axis: IterVar) -> None:
        if axis in self.iter_var_attrs and self.iter_var_attrs[axis].tensor_intrin is not None:
            raise self.refusal(f"{primitive} cannot use the axis {axis.var.name!r}: it is tensorized")

    def split(
        self, parent: IterVar, factor: ExprLike | None = None, nparts: ExprLike | None = None
    ) -> tuple[IterVar, IterVar]:
        """Split a loop in two: an inner one of `factor` iterations, or an outer one of `nparts`."""
        position, name = self._position("split", parent), parent.var.name
        self._check_not_tensorized("split", parent)
        if (factor is None) == (nparts is None):
            raise self.refusal(f"a split of {name!r} needs exactly one of factor and nparts")
        by_factor = None if factor is None else self._split_size(name, "factor", factor)
        by_parts = None if nparts is None else self._split_size(name, "nparts", nparts)
        outer = self._derive(f"{name}.outer", parent.iter_type, parent)
        inner = self._derive(f"{name}.inner", parent.iter_type, parent)
        self.relations.append(Split(parent, outer, inner, by_factor, by_parts))
        self._leaves[position : position + 1] = outer, inner
        return outer, inner

    def _split_size(self, name: str, role: str, value: object) -> PrimExpr:
        try:
            size = as_index(value)
        except TVMError:
            raise self._wrong_type(f"a split of {name!r} needs an integer {role}, got {value!r}") from None
        if isinstance(size, IntImm) and not 1 <= size.value <= 2**31:
            raise self.refusal(f"a split of {name!r} needs a {role} from 1 to 2**31, got {size.value}")
        if not is_pure(size) or uses(size, {axis.var for axis in self.all_iter_vars}):
            raise self.refusal(f"a split of {name!r} needs a {role} that depends on sizes alone, got {size}")
        return size

    def fuse(self, *args: IterVar) -> IterVar:
        """Fuse adjacent loops into one. With no arguments, add an outermost loop of one iteration."""
        if not args:
            if isinstance(self.op, PlaceholderOp | None):
                raise self.refusal("fuse needs a stage that computes something")
            unit = self._derive("singleton", IterVar.DataPar)
            self.relations.append(Singleton(unit))
            self._leaves.insert(0, unit)
            return unit
        positions = sorted(self._position("fuse", axis) for axis in args)
        first, axes = positions[0], [self._leaves[position] for position in positions]
        names = [axis.var.name for axis in axes]
        if positions != list(range(first, first + len(axes))):
            loops = [leaf.var.name for leaf in self._leaves]
            raise self.refusal(f"fuse needs distinct, adjacent loops, got {names} of {loops}; reorder them first")
        fused = axes[0]
        for axis in axes:
            self._check_not_tensorized("fuse", axis)
            if axis.iter_type != fused.iter_type:
                raise self.refusal(
                    f"fuse needs axes of one kind, but {names[0]!r} is {_KIND_NAMES[fused.iter_type]} "
                    f"and {axis.var.name!r} is {_KIND_NAMES[axis.iter_type]}"
                )
        for inner in axes[1:]:
            outer, fused = fused, self._derive(f"{fused.var.name}.{inner.var.name}.fused", inner.iter_type, inner)
            self.relations.append(Fuse(outer, inner, fused))
        self._leaves[first : first + len(axes)] = [fused]
        self.reordered_at = call_site()
        return fused

    def merge(self, *axes: IterVar) -> IterVar:
        """Bring loops together, and fuse them as a `Merge`."""
        first = self._position("merge", axes[0])
        self.reorder(*axes, *(leaf for leaf in self._leaves[first:] if leaf not in axes))
        count, fused = len(self.relations), self.fuse(*axes)
        self.relations[count:] = [Merge(**vars(relation)) for relation in self.relations[count:]]
        return fused

    def reorder(self, *args: IterVar) -> None:
        """Put the named loops in this order, in the places that they hold."""
        positions = [self._position("reorder", axis) for axis in args]
        for axis in args:
            if args.count(axis) > 1:
                raise self.refusal(f"reorder names the axis {axis.var.name!r} twice")
        for axis, old, new in zip(args, positions, sorted(positions)):
            if axis.iter_type == IterVar.Ordered and old != new:
                raise self.refusal(f"reorder cannot move {axis.var.name!r}: the steps of a scan axis run in order")
        for axis, position in zip(args, sorted(positions)):
            self._leaves[position] = axis
        self.reordered_at = call_site()

    def tile(
        self, x_parent: IterVar, y_parent: IterVar, x_factor: ExprLike, y_factor: ExprLike
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        """Split two loops and put both inner ones last. Return x_outer, y_outer, x_inner, y_inner."""
        # Check both before either split changes the stage.
        for axis, factor in (x_parent, x_factor), (y_parent, y_factor):
            self._position("tile", axis)
            self._check_not_tensorized("tile", axis)
            self._split_size(axis.var.name, "factor", factor)
        if x_parent is y_parent:
            raise self.refusal(f"tile names the axis {x_parent.var.name!r} twice")
        x_outer, x_inner = self.split(x_parent, x_factor)
        y_outer, y_inner = self.split(y_parent, y_factor)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    def _annotate(self, primitive: str, axis: IterVar, kind: int) -> IterVarAttr:
        self._position(primitive, axis)
        if kind != IterVar.Tensorized:
            self._check_not_tensorized(primitive, axis)
        attributes = self._attributes(axis)
        attributes.iter_type, attributes.site, attributes.bind_thread = kind, call_site(), None
        return attributes

    def _check_independent(self, primitive: str, axis: IterVar) -> None:
        self._position(primitive, axis)
        if axis.iter_type != IterVar.DataPar:
            remedy = "Apply rfactor first." if axis.iter_type == IterVar.CommReduce else "Its steps run in order."
            raise self.refusal(
                f"{primitive} needs a data axis, but {axis.var.name!r} is {_KIND_NAMES[axis.iter_type]}. {remedy}"
            )

    def unroll(self, var: IterVar) -> None:
        """Write out the iterations of a loop."""
        self._annotate("unroll", var, IterVar.Unrolled)

    def vectorize(self, var: IterVar) -> None:
        """Run the iterations of a loop as the lanes of a vector."""
        self._check_independent("vectorize", var)
        self._annotate("vectorize", var, IterVar.Vectorized)

    def vectorize_reduction(self, axis: IterVar) -> None:
        """Combine the iterations of an innermost reduction loop across the lanes of a vector, if its reducer allows."""
        self._annotate("vectorize", axis, IterVar.Vectorized)

    def parallel(self, var: IterVar) -> None:
        """Share the iterations of a loop among threads."""
        self._check_independent("parallel", var)
        self._annotate("parallel", var, IterVar.Parallelized)

    def tensorize(self, var: IterVar, tensor_intrin: TensorIntrin) -> None:
        """Replace a loop and those inside it with the code of an intrinsic that computes the same."""
        if not isinstance(tensor_intrin, TensorIntrin):
            reason = f"tensorize needs the result of te.decl_tensor_intrin, got {type(tensor_intrin).__name__}"
            raise self._wrong_type(reason)
        if not isinstance(self.op, ComputeOp):
            raise self.refusal("tensorize needs a stage that te.compute defines")
        self._annotate("tensorize", var, IterVar.Tensorized).tensor_intrin = tensor_intrin

    def bind(self, ivar: IterVar, thread_ivar: IterVar) -> None:
        """Make each iteration of a loop a thread of a GPU. Such a schedule can be lowered, but not built."""
        self._position("bind", ivar)
        thread = self._thread("bind", thread_ivar)
        if ivar.iter_type != IterVar.CommReduce or thread.thread_tag not in THREADS:
            self._check_independent(f"bind to {thread.thread_tag!r}", ivar)
        for leaf, other in self.bound_threads().items():
            if leaf is not ivar and identity_of(other) == identity_of(thread):
                raise self.refusal(f"cannot bind both {leaf.var.name!r} and {ivar.var.name!r} to {thread.var.name!r}")
        self._annotate("bind", ivar, IterVar.ThreadIndex).bind_thread = thread

    def _thread(self, primitive: str, value: object) -> IterVar:
        try:
            return as_thread(value)
        except TVMError as error:
            raise type(error)(str(self.refusal(f"{primitive}: {error}"))) from None

    def bound_threads(self) -> dict[IterVar, IterVar]:
        """Return the thread of each loop that is bound to one."""
        loops = ((axis, attributes) for axis, attributes in self.iter_var_attrs.items() if axis in self._leaves)
        return {axis: own.bind_thread for axis, own in loops if own.bind_thread is not None}

    def env_threads(self, threads: IterVar | Sequence[IterVar]) -> None:
        """Name the threads of a scan's steps, so that `compute_at` can put a stage before all of those steps."""
        if not isinstance(self.op, ScanOp):
            raise self.refusal("env_threads needs a stage that te.scan defines")
        self.launched_threads = tuple(self._thread("env_threads", thread) for thread in as_list(threads))

    def set_store_predicate(self, predicate: ExprLike) -> None:
        """Pick the GPU thread that stores each result, from those that all have it. The default is the first."""
        self.store_predicate, self.predicated_at = as_condition(predicate), call_site()

    def pragma(self, var: IterVar, pragma_type: str, pragma_value: object = None) -> None:
        """Attach a hint to a loop, such as "import_llvm" or "auto_unroll_max_step". Unknown ones are ignored."""
        if pragma_type in ("unroll", "vectorize"):
            return getattr(self, pragma_type)(var)
        self._position("pragma", var)
        if not isinstance(pragma_type, str):
            raise self._wrong_type(f"the name of a pragma must be a string, got {pragma_type!r}")
        if pragma_type == "auto_unroll_max_step" and pragma_value is not None:
            self._integer(f"the value of the pragma {pragma_type!r}", pragma_value)
        if pragma_type.startswith("import_"):
            self.imports.append((pragma_type, str(getattr(pragma_value, "value", pragma_value))))
        attributes = self._attributes(var)
        attributes.pragma_keys.append(pragma_type)
        attributes.pragma_values.append(pragma_value)

    def prefetch(self, tensor: Tensor, var: IterVar, offset: ExprLike) -> None:
        """In each iteration of a loop, prefetch what it will read of `tensor` `offset` iterations later."""
        self._position("prefetch", var)
        if not isinstance(tensor, Tensor):
            raise self._wrong_type(f"prefetch needs a tensor, got {type(tensor).__name__}")
        distance, attributes = as_index(offset), self._attributes(var)
        attributes.prefetch_data.append(tensor)
        attributes.prefetch_offset.append(distance)

    def stream(self, tensor: Tensor, axis: IterVar, lead: int) -> None:
        """Prefetch the input `tensor` from start to end over all iterations of `axis`, `lead` elements ahead."""
        self._attributes(axis).streams.append((tensor, as_index(lead)))

    def storage_align(self, axis: IterVar, factor: int, offset: int) -> None:
        """Pad this stage's storage so that the stride of `axis` is `offset` modulo `factor`."""
        if not isinstance(self.op, ComputeOp) or axis not in self.op.axis:
            raise self.refusal(f"storage_align needs one of this stage's op.axis, got {axis!r}")
        factor, offset = (self._integer("each size of storage_align", size) for size in (factor, offset))
        if factor < 1:
            raise self.refusal(f"storage_align of {axis.var.name!r} needs a factor of at least 1, got {factor}")
        attributes = self._attributes(axis)
        attributes.dim_align_factor, attributes.dim_align_offset = factor, offset

    def set_scope(self, scope: str) -> None:
        """Name the storage scope of this stage. Only among GPU threads is it more than a label."""
        self.scope = scope

    def double_buffer(self) -> None:
        """Take a hint to overlap loads with arithmetic. It changes no result, and is ignored."""

    def transform_layout(self, mapping_function: Callable[..., object]) -> list[IterVar] | None:
        """Store the element (i, j, ...) at `mapping_function(i, j, ...)`. Return the loops over the new layout."""
        if type(self.op) not in (ComputeOp, PlaceholderOp):
            raise self.refusal("transform_layout needs a placeholder or a stage that te.compute defines")
        if self.relations:
            raise self.refusal("transform_layout replaces the loops, so it must come before split and fuse")
        try:
            layout, op = transformed(self.op, mapping_function)
        except TVMError as error:
            raise self.refusal(f"transform_layout: {error}") from None
        if isinstance(op, ComputeOp):
            origins = [[axis for axis in self.op.axis if uses(index, axis.var)] for index in layout.physical]
            origins += [[axis] for axis in self.op.reduce_axis]
            self._hand_over(op, dict(zip(op.root_axes(), origins)))
        self.layouts.append(layout)
        self._restart(op)
        return op.axis if isinstance(op, ComputeOp) else None

    def _place(self, parent: "Stage | None", axis: IterVar | None, inlined: bool) -> None:
        self.attach_stage, self.attach_ivar, self.is_inlined = parent, axis, inlined
        self.placed_at = call_site()

    def compute_at(self, parent: "Stage", scope: IterVar) -> None:
        """Compute, in each iteration of `parent`'s loop `scope`, just the part that the iteration reads."""
        if not isinstance(parent, Stage):
            raise self._wrong_type(f"compute_at needs a stage such as s[C], got {type(parent).__name__}")
        if scope in parent.launched_threads:
            # Blocks cannot wait for each other, so each step is a launch of its own, and no thread outlives it.
            return self.compute_root()
        parent._position(f"compute_at of {self.name!r}", scope)
        impossible = f"compute_at the axis {scope.var.name!r} is not possible for"
        if parent is self:
            raise self.refusal(f"{impossible} its own loop")
        if self.is_output or isinstance(self.op, PlaceholderOp):
            raise self.refusal(f"{impossible} {'an output' if self.is_output else 'a placeholder'}")
        self._place(parent, scope, False)

    def compute_inline(self) -> None:
        """Compute each element where it is read, and store none."""
        if self.op is not None and type(self.op) is not ComputeOp:
            raise self.refusal("cannot inline a stage that te.compute does not define element by element")
        if self.op is not None and self.op.is_reduction:
            axes = [axis.var.name for axis in self.op.reduce_axis]
            raise self.refusal(f"cannot inline a reduction (over {axes}); use compute_at")
        if self.is_output:
            raise self.refusal("cannot inline an output, which must be stored")
        self._place(None, None, True)

    def compute_root(self) -> None:
        """Compute the whole tensor once, before its readers. This is the default."""
        self._place(None, None, False)
