"""The tags that describe the library's stages to a hand-written schedule."""

ELEMWISE = "elemwise"
BROADCAST = "broadcast"
INJECTIVE = "injective"
COMM_REDUCE = "comm_reduce"
COMM_REDUCE_IDX = "comm_reduce_idx"


def is_broadcast(tag: str) -> bool:
    """Return whether `tag` is that of an elementwise or a broadcasting stage."""
    return tag.startswith((ELEMWISE, BROADCAST))


def is_injective(tag: str) -> bool:
    """Return whether `tag` is that of a stage with no reduction, which can be inlined."""
    return tag.startswith((ELEMWISE, BROADCAST, INJECTIVE))
