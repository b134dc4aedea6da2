"""Pydantic's errors as text, for the API, the command line and the settings alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

MOST_ERRORS, MOST_FIELDS, MOST_CAUSES, LONGEST = 20, 3, 3, 990


def error_text(
    errors: Sequence[Mapping[str, Any]], given: Any = None, spell: Callable[[str], str] = str
) -> str:
    """Each field and what is wrong with it, without the values, which may be secret or huge.

    `given` is what was validated. `spell` turns a field's path into the name that the user knows.
    """
    causes: dict[str, list[str]] = {}
    for error in errors[:MOST_ERRORS]:
        field = ".".join(str(step)[:40] for step in _path(error, given))
        causes.setdefault(field, []).append(error["msg"].removeprefix("Value error, ").rstrip("."))
    sentences = [
        (f"{spell(field)}: " if field else "")
        + ", or: ".join(dict.fromkeys(found[:MOST_CAUSES]))
        + "."
        for field, found in list(causes.items())[:MOST_FIELDS]
    ]
    return " ".join(sentences)[:LONGEST]


def _path(error: Mapping[str, Any], given: Any) -> list[str | int]:
    """The steps that lead into `given`. The others name the member of a union that was tried."""
    if given is None:
        return list(error["loc"])
    path = []
    for place, step in enumerate(error["loc"], 1):
        try:
            given = given[step]
        except (LookupError, TypeError):
            if error["type"] != "missing" or place < len(error["loc"]):
                continue
        path.append(step)
    return path
