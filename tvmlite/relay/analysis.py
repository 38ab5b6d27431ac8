"""Questions about graphs."""

from tvmlite._graph.ir.traverse import all_vars, bound_vars, free_vars, post_order_visit

__all__ = ["all_vars", "bound_vars", "free_vars", "post_order_visit"]
