"""Find the columns that the caller names, and give each channel a name of its own."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePath

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column, Contents
from unbraid_core.types.messages import listing, quote

LONGEST_NAME = 200
# From strict to lenient: as written, in any case, without the unit, without the groups.
SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda name: name.strip().casefold(),
    lambda name: vocabulary.BRACKETS.sub("", name).strip().casefold(),
    lambda name: vocabulary.leaf(name).casefold(),
)


def find(files: Sequence[Contents], wanted: int | str, field: str) -> list[Column]:
    """The column with this name or index, in each file that has one."""
    found = [column for contents in files for column in _matches(contents, wanted)]
    if not found:
        names = (
            f"{index} {quote(column.name)}" if column.name else str(index)
            for contents in files
            for index, column in enumerate(contents.columns)
        )
        shown = wanted if isinstance(wanted, int) else quote(wanted)
        raise InvalidRecord(
            f"{field} names {shown}, which is not in the file. Its columns are "
            f"{listing(dict.fromkeys(names), 600)}."
        )
    return found


def _matches(contents: Contents, wanted: int | str) -> list[Column]:
    if isinstance(wanted, int):
        return contents.columns[wanted : wanted + 1] if wanted >= 0 else []
    name = wanted.removeprefix(f"{_stem(contents)}: ")
    for level, spell in enumerate(SPELLINGS):
        target = name if level == 0 else name.strip().casefold()
        if found := [c for c in contents.columns if c.name and spell(c.name) == target]:
            return found
    return []


def _stem(contents: Contents) -> str:
    return PurePath(contents.file.removesuffix(".gz")).stem


def channel_names(files: Sequence[Contents], channels: list[Column]) -> list[str]:
    """The file's own names. One that several files use gets its file's name in front."""
    stems = {column: _stem(contents) for contents in files for column in contents.columns}
    uses = Counter(column.name for column in channels)
    names: list[str] = []
    for index, column in enumerate(channels):
        name = column.name or f"channel {index}"
        if len(files) > 1 and (uses[column.name] > 1 or not column.name):
            name = f"{stems[column]}: {name}"
        stem = name = name[: LONGEST_NAME - 6]
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names.append(name)
    return names
