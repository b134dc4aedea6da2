"""The report: one self-contained HTML page, with no script and nothing to fetch."""

from unbraid_core.report.separation import render

__all__ = ["render"]
