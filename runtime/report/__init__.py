"""A run as one self-contained HTML page, made from its journal alone."""

from bactrian.report.page import render_report

__all__ = ["render_report"]
