"""A result as JSON, npz, CSV or WAV. `means` and `variances` are (sources, samples), or None."""

import codecs
import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson

from unbraid_core.errors import InvalidRecord
from unbraid_core.types.result import Source, Summary

# What a spreadsheet takes for the start of a formula, in half and full width.
FORMULA_STARTS = tuple("=+-@＝＋－＠")
# Players clip at 1, and overshoot a little when they resample.
WAV_PEAK = 0.9
MODE_FIELDS = (
    "frequency",
    "frequency_sd",
    "damping_ratio",
    "damping_ratio_sd",
    "mpc",
    "explained_variance",
)


def to_json(summary: Summary, means: np.ndarray | None, variances: np.ndarray | None) -> bytes:
    result = summary.model_dump(mode="json")
    for name, array in (("means", means), ("variances", variances)):
        # orjson writes only arrays whose rows are contiguous.
        result[name] = None if array is None else np.ascontiguousarray(array)
    return orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY)


def to_npz(summary: Summary, means: np.ndarray | None, variances: np.ndarray | None) -> bytes:
    """An array that is null is left out. `summary` holds everything else, as JSON text."""
    arrays: dict[str, Any] = {
        "means": means,
        "variances": variances,
        "length_scales": np.array(summary.length_scales, dtype=np.float64),
        "mixing": summary.mixing,
        "offsets": summary.offsets,
        "noise_variances": summary.noise_variances,
        "sample_rate": summary.diagnostics.sample_rate,
        "channels": summary.diagnostics.channels,
        "summary": summary.model_dump_json(),
    }
    file = io.BytesIO()
    np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    return file.getvalue()


def to_csv(summary: Summary, means: np.ndarray | None, variances: np.ndarray | None) -> bytes:
    """One row per sample: the time in the record, each source's mean, then each one's variance."""
    import polars as pl

    rate, steps = summary.diagnostics.sample_rate, np.arange(summary.diagnostics.samples)
    if summary.diagnostics.window is not None:
        steps += round(summary.diagnostics.window[0] * (rate or 1))
    columns = {"time (s)": steps / rate} if rate else {"sample": steps}
    for kind, rows in (("mean", means), ("variance", variances)):
        if rows is not None:
            columns |= {f"{kind}_{source}": row for source, row in enumerate(rows)}
    file = io.BytesIO()
    pl.DataFrame(columns).write_csv(file)
    return file.getvalue()


def to_wav(summary: Summary, means: np.ndarray | None, variances: np.ndarray | None) -> bytes:
    """Each source's mean as one channel, scaled so that it can be played."""
    if means is None or len(means) == 0:
        raise InvalidRecord("The result has no source to write as sound. Ask for json instead.")
    peaks = np.abs(means).max(axis=1, keepdims=True)
    scaled = means * (WAV_PEAK / np.where(peaks > 0, peaks, 1))
    return wav_bytes(scaled, summary.diagnostics.sample_rate)


def wav_bytes(rows: np.ndarray, sample_rate: float | None) -> bytes:
    """(channels, samples) as 32-bit floats, with silence for a missing sample."""
    from scipy.io import wavfile

    # The header holds whole numbers of 32 bits: the rate, and the bytes in one second.
    if sample_rate is None or not 1 <= sample_rate < 2**30 / len(rows):
        has = f"a rate of {sample_rate:g} Hz" if sample_rate else "no sample_rate"
        raise InvalidRecord(
            f"The record has {has}, which a WAV file cannot state. Ask for npz or csv, or send "
            "the record again with sample_rate."
        )
    file = io.BytesIO()
    wavfile.write(file, round(sample_rate), np.nan_to_num(rows.T.astype(np.float32), copy=False))
    return file.getvalue()


def modes_csv(summary: Summary) -> bytes:
    """One row per mode, with its shape at each channel. With windows, one for each of each."""
    channels = summary.diagnostics.channels
    hertz = "Hz" if summary.diagnostics.sample_rate else "cycles/sample"
    header = [
        "source",
        *(f"{f} ({hertz})" if f.startswith("frequency") else f for f in MODE_FIELDS),
    ]
    header += [f"{name} {part}" for part in ("shape", "phase", "shape_sd") for name in channels]
    header.append("confidence")
    if summary.windows is None:
        rows = [header, *_mode_rows(summary.sources, len(channels))]
    else:
        rows = [["start (s)", "recorded_at", *header]]
        rows += [
            [window.start, window.recorded_at and window.recorded_at.isoformat(), *row]
            for window in summary.windows
            for row in _mode_rows(window.sources, len(channels))
        ]
    table = table_csv(rows)
    # Without this mark, Excel reads the names in the computer's own code page.
    return table if table.isascii() else codecs.BOM_UTF8 + table


def _mode_rows(sources: Sequence[Source], channels: int) -> list[list[Any]]:
    blank = [None] * channels
    return [
        [
            index,
            *(getattr(source, field) for field in MODE_FIELDS),
            *(source.shape or blank),
            *(source.phases or blank),
            *(source.shape_sd or blank),
            source.confidence,
        ]
        for index, source in enumerate(sources)
        if source.kind == "mode"
    ]


def table_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """A small table for a spreadsheet: text stays text, and None is an empty cell."""
    file = io.StringIO()
    csv.writer(file).writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return file.getvalue().encode()


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    risky = cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(FORMULA_STARTS)
    return f"'{cell}" if risky else cell
