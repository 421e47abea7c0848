"""One self-contained HTML page about a fit."""

from jmjax.report.page import write_report

__all__ = ["write_report"]
