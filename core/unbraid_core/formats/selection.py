"""Find the columns that the caller names, and give each channel a name of its own."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePath

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column, Contents
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions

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
    found = [
        column for contents in files for column in matching(contents.columns, wanted, contents.file)
    ]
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


def matching(columns: list[Column], wanted: int | str, file: str = "") -> list[Column]:
    if isinstance(wanted, int):
        return columns[wanted : wanted + 1] if wanted >= 0 else []
    name = wanted.removeprefix(f"{_stem(file)}: ")
    for level, spell in enumerate(SPELLINGS):
        target = name if level == 0 else name.strip().casefold()
        if found := [c for c in columns if c.name and spell(c.name) == target]:
            return found
    return []


def asked_for(columns: list[Column], options: RecordOptions) -> list[Column]:
    """The columns that the options can refer to, for a reader that need not read the others."""
    if options.columns is None:
        return columns
    extras = [options.labels, *(options.conditions or {}).values()]
    wanted = [*options.columns, *(each for each in extras if isinstance(each, str))]
    # A name may have its file's in front.
    wanted += [each.rpartition(": ")[2] for each in wanted if isinstance(each, str)]
    found = {column for each in wanted for column in matching(columns, each)}
    return [column for column in columns if column in found] or columns


def _stem(file: str) -> str:
    return PurePath(file.removesuffix(".gz")).stem


def channel_names(files: Sequence[Contents], channels: list[Column]) -> list[str]:
    """The file's own names. One that several files use gets its file's name in front."""
    # Where an archive has one name in several folders, the folders tell them apart.
    alike = len({_stem(contents.file) for contents in files}) < len(files)
    stems = {
        column: contents.file if alike else _stem(contents.file)
        for contents in files
        for column in contents.columns
    }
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
