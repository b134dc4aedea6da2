"""Repair Redis's log after a power cut, which can leave zeros where its last write should be."""

import logging
import mmap
import os
import re
import shutil
import time
from pathlib import Path

log = logging.getLogger("unbraid.serve")

COMMAND, ARGUMENT = re.compile(rb"\*(\d+)\r\n"), re.compile(rb"\$(\d+)\r\n")
BLOCK = 1 << 20


def repair(folder: Path) -> None:
    """Cut off zeros at the end. Redis syncs before it answers, so nobody was told of that write."""
    if (path := _newest(folder)) is None:
        return
    with _mapped(path) as data:
        if data[-1] != 0:
            return
        whole, cut_short = _whole_commands(data, _end_before_zeros(data))
    if cut_short:
        copy = shutil.copy(path, folder / f"{path.name}.damaged-{int(time.time())}")
        os.truncate(path, whole)
        log.warning(
            "Redis's log ended in zeros, as after a power cut, and was repaired. "
            "Delete this copy of it when all is well: %s",
            copy,
        )


def advice(folder: Path) -> str:
    """What to do about damage that `repair` leaves, since cutting there would lose jobs."""
    if (path := _newest(folder)) is not None:
        with _mapped(path) as data:
            whole, cut_short = _whole_commands(data, len(data))
            if not cut_short:
                return (
                    f"{path} is damaged after byte {whole} of {len(data)}. Restore a backup or, "
                    f"to give up all that was written after that, copy it and run: "
                    f"truncate -s {whole} '{path}'"
                )
    return "Its reason is logged above."


def _newest(folder: Path) -> Path | None:
    """The file that Redis was appending to, unless it is empty."""
    paths = folder.glob("appendonlydir/appendonly.aof.*.incr.aof")
    path = max(paths, key=lambda path: int(path.name.split(".")[2]), default=None)
    return path if path and path.stat().st_size else None


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _end_before_zeros(data: mmap.mmap) -> int:
    for end in range(len(data), 0, -BLOCK):
        start = max(0, end - BLOCK)
        if kept := len(data[start:end].rstrip(b"\0")):
            return start + kept
    return 0


def _whole_commands(data: mmap.mmap, end: int) -> tuple[int, bool]:
    """Where the whole commands stop, and whether all that follows is one command cut short."""
    whole = at = 0
    while command := COMMAND.match(data, at, end):
        at = command.end()
        for _ in range(int(command[1])):
            if not (argument := ARGUMENT.match(data, at, end)):
                return whole, data.find(b"\n", at, end) < 0
            at = argument.end() + int(argument[1]) + 2
            if at > end or data[at - 2 : at] != b"\r\n":
                return whole, at > end
        whole = at
    return whole, data.find(b"\n", at, end) < 0
