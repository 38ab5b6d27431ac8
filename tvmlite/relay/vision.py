"""Operators of object detectors."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.signatures import publish

get_valid_counts = publish("vision.get_valid_counts")
non_max_suppression = publish("vision.non_max_suppression")
all_class_non_max_suppression = publish("vision.all_class_non_max_suppression")
roi_align = publish("vision.roi_align")
roi_pool = publish("vision.roi_pool")

export_all(__name__)
