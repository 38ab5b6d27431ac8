"""Fast schedules for a processor with vectors, caches and threads. Other packages import from here alone.

For each reduction, `candidates.py` ranks the plain data of `decisions.py` by a model of the processor. The caller of
`schedule_by_choices` picks one, and `scheduler.py` and `reductions.py` turn it into primitives.
"""

from tvmlite._schedule.auto.panels import Panels, product_widths, weight_panels
from tvmlite._schedule.auto.scheduler import auto_schedule

__all__ = ["Panels", "auto_schedule", "product_widths", "weight_panels"]
