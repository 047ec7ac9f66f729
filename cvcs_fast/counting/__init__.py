"""Counting with a trained model: live, through recorded footage, or in ONNX."""

from .counter import Counted, CrowdCounter
from .exporting import export_onnx
from .footage import Summary, count_footage

__all__ = ["Counted", "CrowdCounter", "Summary", "count_footage", "export_onnx"]
