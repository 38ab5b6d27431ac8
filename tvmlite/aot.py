"""Export a model as plain C that needs no heap and no runtime."""

from tvmlite._deploy.firmware.export import ExportReport
from tvmlite._frontends.entry import export

__all__ = ["ExportReport", "export"]
