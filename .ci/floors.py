"""Print each dependency at the lowest version that pyproject.toml allows, as pip constraints."""

import re
import tomllib
from pathlib import Path

for line in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    if floor := re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", line):
        print(f"{floor[1]}=={floor[2]}")
