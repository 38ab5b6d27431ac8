"""Fast schedules for a processor with vectors, caches and threads. Other packages import from here alone.

For each reduction, `candidates.py` ranks the plain data of `decisions.py` by a model of the processor, and
`scheduler.py` and `reductions.py` turn one into primitives. That and every lesser choice is open to a `Chooser`.
"""

from tvmlite._schedule.auto.choices import Choices, Chooser, Interviewer, Questions
from tvmlite._schedule.auto.narrow_products import use_dot_products
from tvmlite._schedule.auto.panels import Panels, product_widths, weight_panels
from tvmlite._schedule.auto.scheduler import auto_schedule, schedule_by_choices
from tvmlite._schedule.auto.threads import THREADS

__all__ = [
    "THREADS", "Choices", "Chooser", "Interviewer", "Panels", "Questions", "auto_schedule", "product_widths",
    "schedule_by_choices", "use_dot_products", "weight_panels",
]  # fmt: skip
