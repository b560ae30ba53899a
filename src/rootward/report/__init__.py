"""Self-contained HTML pages."""

from rootward.report.map_page import write_map
from rootward.report.model_report import write_report
from rootward.report.pages import write_page

__all__ = ["write_map", "write_page", "write_report"]
