"""Random chains of schedule primitives."""

from tvmlite import te, tir
from tvmlite._lower.nests.rolling import ROLLING

DATA, REDUCTION = tir.IterVar.DataPar, tir.IterVar.CommReduce
FACTORS = (1, 2, 2, 3, 4, 4, 5, 8, 16)


class Chain:
    """Random primitives on a schedule. Unless `is_wild`, each is legal where it stands, so none may be refused."""

    def __init__(self, computation, random, is_wild):
        self.computation, self.random, self.is_wild = computation, random, is_wild
        self.schedule = te.create_schedule([value.tensor.op for value in computation.outputs])
        self.log, self.inlined, self.copies = [], set(), 1

    def apply(self):
        loops = (
            [self.split] * 4 + [self.fuse, self.reorder, self.tile, self.vectorize] * 2 + [self.unroll, self.parallel]
        )
        stages = [
            self.cache_read,
            self.cache_write,
            self.rfactor,
            self.rfactor,
            self.transform_layout,
            self.storage_align,
        ]
        placements = [self.compute_at] * 3 + [self.compute_inline]
        primitives = [self.random.choice(loops + stages + placements * 2) for _ in range(self.random.randint(1, 8))]
        if not self.is_wild:
            # Later primitives could take away the loop or the consumer that a placement names.
            primitives.sort(key=lambda primitive: (primitive == self.compute_at, primitive == self.compute_inline))
        for primitive in primitives:
            stage = self.random.choice([stage for stage in self.schedule.stages if isinstance(stage.op, te.ComputeOp)])
            primitive(stage)
        for _ in range(self.random.randint(0, 3)):
            self.reshape_host([*loops, *[self.cache_write, self.rfactor, self.transform_layout] * 3])
        return self.schedule

    def reshape_host(self, primitives):
        """Change the loops of a stage after another is computed at one of them."""
        hosts = [stage.attach_stage for stage in self.schedule.stages if stage.attach_stage is not None]
        # A reduction's first values are read outside its reduction loops, which may move.
        hosts = [host for host in hosts if self.is_wild or not getattr(host.op.body[0], "init", None)]
        if hosts:
            self.random.choice(primitives)(self.random.choice(hosts))

    def call(self, owner, name, *args):
        self.log.append(f"{owner}.{name}{args}")
        return getattr(owner, name)(*args)

    def leaf(self, stage, kind=None):
        leaves = [leaf for leaf in stage.leaf_iter_vars if self.is_wild or kind in (None, leaf.iter_type)]
        return self.random.choice(leaves) if leaves else None

    def is_triangular(self, stage):
        return not self.is_wild and stage.op.name.partition(".")[0] in self.computation.triangular

    def readers(self, stage):
        """Return the stages that read `stage`."""
        return [
            other for other in self.schedule.stages if any(self.schedule[t] is stage for t in other.op.input_tensors)
        ]

    def split(self, stage):
        if (axis := self.leaf(stage)) is not None:
            size = self.random.choice(FACTORS)
            if self.computation.symbols and self.random.random() < 0.1:
                size = te.max(self.random.choice(self.computation.symbols).declared // 2, 1)
            self.call(stage, "split", axis, *((None, size) if self.random.random() < 0.25 else (size,)))

    def fuse(self, stage):
        leaves = stage.leaf_iter_vars
        pairs = [pair for pair in zip(leaves, leaves[1:]) if self.is_wild or pair[0].iter_type == pair[1].iter_type]
        if pairs:
            self.call(stage, "fuse", *self.random.choice(pairs))

    def reorder(self, stage):
        if not self.is_triangular(stage):
            self.call(stage, "reorder", *self.random.sample(stage.leaf_iter_vars, len(stage.leaf_iter_vars)))

    def tile(self, stage):
        if len(stage.leaf_iter_vars) > 1 and not self.is_triangular(stage):
            axes = self.random.sample(stage.leaf_iter_vars, 2)
            self.call(stage, "tile", *axes, self.random.choice(FACTORS), self.random.choice(FACTORS))

    def short_loop(self, stage, kind):
        """Return a loop that is short enough to write out, or None."""
        axis = self.leaf(stage, kind)
        if axis is None or self.copies > 16:
            return None
        is_root = any(axis is root for root in (*stage.op.axis, *stage.op.reduce_axis))
        if is_root and self.copies == 1 and ".fused" not in axis.var.name and self.random.random() < 0.5:
            self.copies *= 33
            return axis
        factor = self.random.choice(FACTORS)
        self.copies *= factor if kind is None else 1
        return self.call(stage, "split", axis, factor)[1]

    def unroll(self, stage):
        if (axis := self.short_loop(stage, None)) is not None:
            self.call(stage, "unroll", axis)

    def vectorize(self, stage):
        if (axis := self.short_loop(stage, DATA)) is not None:
            if self.random.random() < 0.6 and not self.is_triangular(stage):
                self.call(stage, "reorder", *(leaf for leaf in stage.leaf_iter_vars if leaf is not axis), axis)
            self.call(stage, "vectorize", axis)

    def parallel(self, stage):
        if (axis := self.leaf(stage, DATA)) is not None:
            self.call(stage, "parallel", axis)

    def storage_align(self, stage):
        if stage.op.axis:
            self.call(stage, "storage_align", self.random.choice(stage.op.axis), self.random.choice(FACTORS), 1)

    def cache_read(self, stage):
        if stage.op.input_tensors:
            self.call(self.schedule, "cache_read", self.random.choice(stage.op.input_tensors), "local", [stage.op])

    def cache_write(self, stage):
        self.call(self.schedule, "cache_write", [stage.op.output(n) for n in range(stage.op.num_outputs)], "local")

    def rfactor(self, stage):
        if (axis := self.leaf(stage, REDUCTION)) is not None and not self.is_triangular(stage):
            if self.random.random() < 0.7:
                axis = self.random.choice(self.call(stage, "split", axis, self.random.choice(FACTORS)))
            self.call(self.schedule, "rfactor", stage.op.output(0), axis, self.random.randint(0, len(stage.op.axis)))

    def transform_layout(self, stage):
        rank, width = len(stage.op.axis), self.random.choice(FACTORS)
        if rank and not stage.is_output and (self.is_wild or not stage.relations):
            order, cut = self.random.sample(range(rank), rank), self.random.randrange(rank)

            def layout(*index):
                return [*(index[n] // width if n == cut else index[n] for n in order), index[cut] % width]

            self.log.append(f"order {order}, axis {cut} cut by {width}")
            self.call(stage, "transform_layout", layout)

    def compute_inline(self, stage):
        if self.is_wild or not (stage.is_output or isinstance(stage.op.body[0], tir.Reduce)):
            self.call(stage, "compute_inline")
            self.inlined.add(stage)

    def compute_at(self, stage):
        readers = self.readers(stage)
        if not readers or (not self.is_wild and (stage.is_output or stage in self.inlined)):
            return
        host = self.random.choice(readers)
        if self.is_wild:
            host = self.random.choice([host, host, *self.readers(host)])
        elif len(readers) > 1 or host in self.inlined:
            return
        leaves = host.leaf_iter_vars
        if not self.is_wild and isinstance(host.op.body[0], tir.Reduce) and host.op.body[0].init:
            # A reduction's first values are read outside its reduction loops.
            leaves = leaves[: [*(leaf.iter_type for leaf in leaves), REDUCTION].index(REDUCTION)]
        if leaves:
            loop = self.random.choice(leaves)
            self.call(stage, "compute_at", host, loop)
            if self.random.random() < 0.4:
                self.call(host, "pragma", loop, ROLLING)
