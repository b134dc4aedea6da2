"""Each format's read time beside its library's bare time, and each result format's write time.

python -m benchmarks.files [--samples 200000] [--csv-megabytes 200] [--cpu] [FOLDER]
"""

import argparse
import gzip
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import edfio
import h5py
import numpy as np
import openpyxl
import polars as pl
import pymseed
import pyuff
import soundfile
from nptdms import ChannelObject, TdmsFile, TdmsWriter
from python_calamine import CalamineWorkbook
from scipy.io import loadmat, savemat, wavfile

from unbraid_core import UnbraidError
from unbraid_core.formats import export, read
from unbraid_core.types.result import Diagnostics, Loss, Source, Summary

RATE = 100
CHANNELS = 8


def frame(signals: np.ndarray) -> pl.DataFrame:
    columns = {f"acc_{index}": row for index, row in enumerate(signals)}
    return pl.DataFrame({"time": np.arange(signals.shape[1]) / RATE} | columns)


def write_stamped(path: Path, signals: np.ndarray) -> None:
    stamps = np.datetime64("2024-03-09", "ms") + np.arange(signals.shape[1]) * (1000 // RATE)
    frame(signals).with_columns(time=pl.Series(stamps)).write_csv(path)


def write_hdf5(path: Path, signals: np.ndarray) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("acc", data=signals).attrs["sample_rate"] = RATE


def write_excel(path: Path, signals: np.ndarray) -> None:
    table, book = frame(signals), openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (table.columns, *table.iter_rows()):
        sheet.append(row)
    book.save(path)


def write_tdms(path: Path, signals: np.ndarray) -> None:
    timing = {"wf_increment": 1 / RATE}
    with TdmsWriter(path) as file:
        file.write_segment(
            [ChannelObject("run", f"acc {i}", row, timing) for i, row in enumerate(signals)]
        )


def write_uff(path: Path, signals: np.ndarray) -> None:
    fixed = {"type": 58, "func_type": 1, "rsp_dir": 3, "ref_node": 0, "ref_dir": 0, "binary": 0}
    fixed |= {"abscissa_spacing": 1, "abscissa_spec_data_type": 17}
    fixed |= {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0}
    times = np.arange(signals.shape[1]) / RATE
    sets = [fixed | {"rsp_node": i + 1, "x": times, "data": row} for i, row in enumerate(signals)]
    pyuff.UFF(str(path)).write_sets(sets, mode="add")


def write_mseed(path: Path, signals: np.ndarray) -> None:
    traces = pymseed.MS3TraceList()
    for index, row in enumerate(signals):
        source = f"FDSN:XX_A__H_N_{index}"
        traces.add_data(source, row.tolist(), "d", RATE, starttime_str="2024-03-09T00:00:00Z")
    traces.to_file(path, encoding=pymseed.DataEncoding.FLOAT64, format_version=2)


def write_bdf(path: Path, signals: np.ndarray) -> None:
    leads = [edfio.BdfSignal(row, RATE, label=f"lead {i}") for i, row in enumerate(signals)]
    edfio.Bdf(leads).write(path)


WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "a.csv": lambda path, signals: frame(signals).write_csv(path),
    "stamped.csv": write_stamped,
    "spaces.txt": lambda path, signals: frame(signals).write_csv(path, separator=" "),
    "a.csv.gz": lambda path, signals: path.write_bytes(
        gzip.compress(frame(signals).write_csv().encode(), 1)
    ),
    "a.npy": lambda path, signals: np.save(path, signals.T.copy()),
    "a.npz": lambda path, signals: np.savez(path, signals=signals, sample_rate=RATE),
    "a.mat": lambda path, signals: savemat(
        path, {"acc": signals.T, "fs": RATE}, do_compression=True
    ),
    "a.h5": write_hdf5,
    "a.parquet": lambda path, signals: frame(signals).write_parquet(path),
    "a.xlsx": write_excel,
    "a.wav": lambda path, signals: wavfile.write(path, RATE, signals.T),
    "a.tdms": write_tdms,
    "a.uff": write_uff,
    "a.mseed": write_mseed,
    "a.bdf": write_bdf,
}
BARE: dict[str, Callable[[Path], object]] = {
    "a.csv": pl.read_csv,
    "stamped.csv": partial(pl.read_csv, try_parse_dates=True),
    "spaces.txt": partial(pl.read_csv, separator=" "),
    "a.csv.gz": pl.read_csv,
    "a.npy": np.load,
    "a.npz": lambda path: dict(np.load(path)),
    "a.mat": loadmat,
    "a.h5": lambda path: h5py.File(path)["acc"][()],
    "a.parquet": pl.read_parquet,
    "a.xlsx": lambda path: (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    ),
    "a.wav": soundfile.read,
    "a.bdf": lambda path: [signal.data for signal in edfio.read_bdf(path).signals],
    "a.tdms": TdmsFile.read,
    "a.uff": lambda path: pyuff.UFF(str(path)).read_sets(),
    "a.mseed": lambda path: pymseed.MS3TraceList(path, unpack_data=True),
}


def summary_of(sources: int, samples: int, channels: Sequence[str] = ("a", "b")) -> Summary:
    """A made-up summary of modes on two channels."""
    mode = partial(Source, kind="mode", prior="oscillator", explained_variance=0.1, shape=[1, -0.5])
    diagnostics = Diagnostics(
        method="half-avae",
        samples=samples,
        sample_rate=RATE,
        channels=list(channels),
        device="cpu",
        seconds=1,
        converged=True,
        version="0",
        loss=Loss(),
    )
    return Summary(
        length_scales=[1.0] * sources,
        mixing=[[1.0] * sources, [-0.5] * sources],
        offsets=[0.0, 0.1],
        noise_variances=[0.1, 0.2],
        sources=[mode(frequency=index + 1) for index in range(sources)],
        channel_health=[],
        warnings=[],
        diagnostics=diagnostics,
    )


def best_of(action: Callable[[], object], clock: Callable[[], float], runs: int = 3) -> float:
    seconds = []
    for _ in range(runs):
        start = clock()
        action()
        seconds.append(clock() - start)
    return min(seconds)


def time_reading(name: str, samples: int, clock: Callable[[], float]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        WRITERS[name](path, np.random.default_rng(0).normal(size=(CHANNELS, samples)).round(6))
        bare, ours = (best_of(partial(reader, path), clock) for reader in (BARE[name], read))
        size = path.stat().st_size / 1e6
    print(f"{name:<12} {size:8.1f} {bare:9.4f} {ours:9.4f} {ours / bare:6.2f}")


def time_folder(folder: Path, clock: Callable[[], float]) -> None:
    for path in sorted(folder.iterdir()):
        try:
            print(f"{path.name}: {best_of(partial(read, path), clock):.4f} s")
        except UnbraidError as error:
            print(f"{path.name}: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="time these files instead")
    parser.add_argument("--samples", type=int, default=200_000)
    parser.add_argument("--csv-megabytes", type=float, default=200)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    if arguments.folder:
        time_folder(arguments.folder, clock)
        return

    print(f"{'read':<12} {'MB':>8} {'bare, s':>9} {'ours, s':>9} {'ratio':>6}")
    for name in WRITERS:
        # Writing these two takes far longer than reading them.
        slow = name.endswith((".xlsx", ".uff"))
        time_reading(name, arguments.samples // (10 if slow else 1), clock)
    for name, row_bytes in (("a.csv", 83.5), ("stamped.csv", 99)):
        time_reading(name, int(arguments.csv_megabytes * 1e6 / row_bytes), clock)

    print(f"\n{'write':<12} {'MB':>8} {'s':>9}")
    means = np.random.default_rng(0).normal(size=(CHANNELS, arguments.samples)).astype(np.float32)
    result = (summary_of(CHANNELS, arguments.samples), means, means**2)
    for writer in (export.to_json, export.to_npz, export.to_csv, export.to_wav):
        seconds = best_of(partial(writer, *result), clock)
        print(f"{writer.__name__:<12} {len(writer(*result)) / 1e6:8.1f} {seconds:9.4f}")
    modes = partial(export.modes_csv, result[0])
    print(f"{'modes_csv':<12} {len(modes()) / 1e6:8.1f} {best_of(modes, clock):9.4f}")


if __name__ == "__main__":
    main()
