"""The templates that every page shares: base.html for the frame, parts.html for the pieces."""

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined

from unbraid_core.report import wording
from unbraid_core.report.charts import GRID
from unbraid_core.version import __version__

templates = Environment(
    loader=PackageLoader("unbraid_core.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {"wording": wording, "GRID": GRID, "version": __version__}
templates.filters["json"] = lambda data: orjson.dumps(
    data, None, orjson.OPT_SERIALIZE_NUMPY
).decode()
