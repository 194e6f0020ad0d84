"""Reports of scores and of evolution, as tables of text and as HTML pages."""

from evolve.report.page import check_reportable, write_report
from evolve.report.tables import Result

__all__ = ["Result", "check_reportable", "write_report"]
