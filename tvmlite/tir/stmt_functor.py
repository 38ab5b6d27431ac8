"""Walks over loop IR."""

from tvmlite._core.transform.stmt_functor import ir_transform, post_order_visit, substitute

__all__ = ["ir_transform", "post_order_visit", "substitute"]
