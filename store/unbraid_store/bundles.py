"""JSON and arrays as one Redis hash: a header, and each array's bytes in chunks."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

# Just under a size class of Redis's allocator: a whole MiB and its header would take 1.25.
CHUNK = 2**20 - 64
# Chunks in one command. Each command costs a sync of the log, and holds up Redis for its length.
BATCH = 8
SMALLEST_TO_SHRINK = 4096
# What was staged and never published is dropped after this long.
STAGING_SECONDS = 900
# Up to this size, data goes in with one write, and no room is reserved for it first.
INLINE_BYTES = 256 * 1024

Fields = dict[str, bytes | memoryview]


@dataclass(frozen=True)
class ArrayBundle:
    facts: dict[str, Any]
    arrays: Mapping[str, np.ndarray]

    def fields(self) -> Fields:
        """Views of the arrays, each in its own memory order, so that nothing is copied."""
        layout, fields = [], Fields()
        for place, (name, given) in enumerate(self.arrays.items()):
            array = np.asarray(given)
            order: Any = "F" if np.isfortran(array) else "C"
            layout.append((name, array.dtype.str, array.shape, order))
            fields |= {k: _shrunk(v) for k, v in _chunks(place, array.ravel(order)).items()}
        return {"header": orjson.dumps({"facts": self.facts, "arrays": layout}), **fields}


def size(fields: Fields) -> int:
    return sum(map(len, fields.values()))


def _chunks(place: int, flat: np.ndarray) -> dict[str, memoryview]:
    data = flat.view(np.uint8).data
    return {f"{place}:{at}": data[at : at + CHUNK] for at in range(0, len(data), CHUNK)}


def _shrunk(chunk: memoryview) -> memoryview:
    """A chunk that is mostly one 4-byte word, as that word, then where it is not, then what is.

    Variances are like this away from edges and gaps, which halves what a result takes.
    """
    if len(chunk) < SMALLEST_TO_SHRINK or len(chunk) % 4:
        return chunk
    words = np.frombuffer(chunk, np.uint32)
    sample = np.sort(words[:: len(words) // 32])
    if (usual := sample[12]) != sample[-13]:
        return chunk
    if 3 * len(others := np.flatnonzero(words != usual)) > len(words):
        return chunk
    return np.concatenate([[usual], others, words[others]]).astype("<u4").view(np.uint8).data


def _restore(target: memoryview, stored: bytes) -> None:
    if len(stored) == len(target):
        target[:] = stored
        return
    words, packed = np.frombuffer(target, np.uint32), np.frombuffer(stored, "<u4")
    others, values = packed[1:].reshape(2, -1)
    words[:] = packed[0]
    words[others] = values


def _batches(names: Mapping[str, Any]) -> Iterator[list[str]]:
    """Runs of names whose values hold about BATCH chunks together."""
    totals = itertools.accumulate(map(len, names.values()))
    runs = itertools.groupby(zip(names, totals, strict=True), lambda x: x[1] // (BATCH * CHUNK))
    return ([name for name, _ in run] for _, run in runs)


def stage(pipeline: Any, bundles: Mapping[str, Fields]) -> Iterator[None]:
    """Queue each hash under its key. Execute the pipeline at each pause, and once at the end."""
    for name, fields in bundles.items():
        for place, batch in enumerate(_batches(fields)):
            if place:
                yield
            pipeline.hset(name, mapping={field: fields[field] for field in batch})
            pipeline.expire(name, STAGING_SECONDS)


def stored_fields(client: Any, name: str) -> Fields | None:
    """A bundle's fields as Redis holds them. None if it is gone, or goes meanwhile."""
    names, fields = [field.decode() for field in client.hkeys(name)], Fields()
    for start in range(0, len(names), BATCH):
        batch = names[start : start + BATCH]
        fields.update(zip(batch, client.hmget(name, batch), strict=True))
    return fields if fields and None not in fields.values() else None


def fetch(client: Any, name: str) -> ArrayBundle | None:
    """None if it is gone, or goes meanwhile."""
    return assemble(lambda fields: client.hmget(name, fields))


def assemble(read: Callable[[list[str]], Iterable[bytes | None]]) -> ArrayBundle | None:
    """Read a bundle straight into its arrays. `read` gives the fields of those names."""
    (stored,) = read(["header"])
    if stored is None:
        return None
    header, arrays = orjson.loads(stored), {}
    targets: dict[str, memoryview] = {}
    for place, (label, dtype, shape, order) in enumerate(header["arrays"]):
        arrays[label] = np.empty(shape, dtype, order)
        targets |= _chunks(place, arrays[label].ravel(order))
    for batch in _batches(targets):
        for field, chunk in zip(batch, read(batch), strict=True):
            if chunk is None:
                return None
            _restore(targets[field], chunk)
    return ArrayBundle(header["facts"], arrays)
