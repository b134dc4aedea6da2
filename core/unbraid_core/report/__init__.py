"""The report: one self-contained HTML page, with no script and nothing to fetch."""

from unbraid_core.report.separation import render
from unbraid_core.report.sound import is_sound

__all__ = ["is_sound", "render"]
