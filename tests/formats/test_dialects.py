"""One record, written in random dialects, reads back the same."""

import gzip
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from unbraid_core.formats import read

START = datetime(2024, 3, 19, 23, 59, 59, tzinfo=UTC)
NAMES = ["Süd", "roof [m/s²]", "floor_3", "ACC-04"]
# The heading, how a time in seconds is written, and whether it has a date.
CLOCKS = [
    ("time", lambda t: f"{t:.6f}", False),
    ("Zeit [s]", lambda t: f"{t + 12:.5e}", False),
    ("Time (ms)", lambda t: f"{1000 * t:.3f}", False),
    ("time_us", lambda t: f"{1e6 * t:.0f}", False),
    ("t", lambda t: f"{START.timestamp() + t:.6f}", True),
    ("timestamp", lambda t: f"{1000 * (START.timestamp() + t):.0f}", True),
    ("time", lambda t: (START + timedelta(seconds=t)).isoformat(timespec="microseconds"), True),
    ("Date", lambda t: f"{START + timedelta(seconds=t):%d/%m/%Y %H:%M:%S.%f}", True),
    ("Date", lambda t: f"{START + timedelta(seconds=t):%m/%d/%y %I:%M:%S.%f %p}", True),
    ("clock", lambda t: f"{START + timedelta(seconds=t):%H:%M:%S.%f}", False),
]
PREAMBLES = [[], ["Bridge 12, north span", ""], ["# logger 7", "# gain: 2.5", "#"], ["3", "Run 2"]]


def write(path, signals, rate, rng):
    """Returns whether the file names its channels, and whether it is dated."""
    separator = rng.choice([",", ", ", ";", "\t", "|", " ", "   "])
    blanks = not separator.strip(" ")
    comma = "," not in separator and rng.random() < 0.4
    quote = '"' if rng.random() < 0.2 else ""
    title, spell, dated = rng.choice(CLOCKS[:7] if blanks and not quote else CLOCKS)
    named = rng.random() < 0.8 or title in ("Time (ms)", "time_us")
    counted = rng.random() < 0.3
    number = rng.choice(["{:.4f}", "{:+.6e}", "{:.7E}", "{}"])
    missing = rng.choice(["NaN", "NAN", "#N/A", "null"] + [""] * 4 * (not blanks))
    rows = [["index"] * counted + [title, *NAMES[: len(signals)]]] * named
    for index, values in enumerate(signals.T):
        cells = [missing if np.isnan(value) else number.format(value) for value in values]
        cells = [str(index + 1)] * counted + [spell(index / rate), *cells]
        rows.append([cell.replace(".", ",") if comma else cell for cell in cells])
    end = separator.strip() * (rng.random() < 0.2)
    lines = [separator.join(f"{quote}{cell}{quote}" for cell in row) + end for row in rows]
    for _ in range(rng.choice([0, 0, 3])):
        lines.insert(rng.randrange(len(lines)), "")
    lines = rng.choice(PREAMBLES) + lines + rng.choice([[], [""], ["", "End of data", ""]])
    text = rng.choice(["\n", "\r\n", "\r"]).join(lines)
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]))
    path.write_bytes(gzip.compress(data) if rng.random() < 0.1 else data)
    return named, dated


@pytest.mark.parametrize("seed", range(120))
def test_any_dialect_reads_back(tmp_path, seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    signals = values.normal(size=(rng.randint(1, 4), rng.randint(60, 200))).round(4)
    signals[values.random(signals.shape) < rng.choice([0, 0.03])] = np.nan
    rate = rng.choice([10, 50, 100, 250])
    named, dated = write(tmp_path / "record.dat", signals, rate, rng)

    record = read(tmp_path / "record.dat")

    np.testing.assert_array_equal(record.signals, signals)
    assert record.sample_rate == rate
    assert record.recorded_at == (START if dated else None)
    if named:
        assert record.channels == tuple(NAMES[: len(signals)])


@pytest.mark.parametrize(
    ("separator", "end", "encoding"),
    [(",", "\n", "cp1252"), ("  ", "\r\n", "utf-8"), ("\t", "\r", "utf-8"), (";", "\n", "utf-16")],
)
def test_a_file_longer_than_its_scanned_head(tmp_path, separator, end, encoding):
    signals = np.random.default_rng(0).normal(size=(2, 15_000)).round(4)
    lines = [f"{n / 100},{a},{b}" for n, (a, b) in enumerate(signals.T)]
    lines = ["time,Süd,roof", *lines[:14_000], "# checked: 20 °C", *lines[14_000:]]
    path = tmp_path / "long.txt"
    path.write_bytes(end.join(lines).replace(",", separator).encode(encoding))

    record = read(path)

    np.testing.assert_array_equal(record.signals, signals)
    assert (record.sample_rate, record.channels) == (100, ("Süd", "roof"))
    assert "line 14,002" in record.warnings[0].message
