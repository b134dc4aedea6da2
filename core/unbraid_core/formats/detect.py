"""Tell a file's format from its first bytes, and turn any failure into a message."""

import gzip
import re
import tempfile
import zipfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path, PurePath

from unbraid_core.errors import InvalidRecord, TooLarge, UnbraidError, UnsupportedFormat
from unbraid_core.formats.contents import Contents, check_unpacked, cut_short
from unbraid_core.types.messages import quote
from unbraid_core.types.read_options import RecordOptions

SUPPORTED = (
    "a text table (CSV, TSV, LVM, TOA5), .npy, .npz, .mat, HDF5, Parquet, .xlsx, .wav, TDMS, "
    "UFF 58 or miniSEED"
)
# Each reader is a module with `read(path, options) -> Contents`, imported when it is needed.
READERS = {
    "text": "text",
    "NumPy": "numpy_files",
    "MATLAB": "matlab",
    "HDF5": "hdf5",
    "Parquet": "parquet",
    "Excel": "excel",
    "WAV": "wav",
    "TDMS": "tdms",
    "UFF": "uff",
    "miniSEED": "mseed",
}
SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "NumPy": rb"\x93NUMPY",
    "HDF5": rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n\x1a\n",
    "MATLAB": rb".{124}(\x00\x01IM|\x01\x00MI)",
    "Parquet": rb"PAR1[\x00-\x1f]",
    "Excel": rb"\xd0\xcf\x11\xe0",
    "WAV": rb"(RIFF|RIFX|RF64)....WAVE",
    "TDMS": rb"TDSm",
    "UFF": rb"\s* {4}-1 *\r?\n {1,5}\d+[b \r\n]",
    "miniSEED": rb"MS\x03|[\d \x00]{6}[DRQM][ \x00].{12}[\x07\x08].[\x00\x01].[\x00-\x17]"
    rb"|[\d \x00]{6}[DRQM][ \x00].{12}.[\x07\x08].[\x00\x01][\x00-\x17]",
}
# Where no signature fits, the name says whose error to give. MATLAB 4 has no signature.
SUFFIXES = {
    suffix: kind
    for kind, suffixes in {
        "NumPy": ".npy .npz",
        "MATLAB": ".mat",
        "HDF5": ".h5 .hdf5",
        "Parquet": ".parquet",
        "Excel": ".xlsx",
        "WAV": ".wav",
        "TDMS": ".tdms",
        "UFF": ".uff .unv",
        "miniSEED": ".mseed .miniseed",
    }.items()
    for suffix in suffixes.split()
}
DOCUMENTS = (
    rb"(\xef\xbb\xbf)?\s*(%PDF|<\?xml|<!doctype|<html|\{\s*\"|\[\s*[\[{]|\[\s*-?\d[\d.e-]*,)"
)


def open_file(name: str, path: Path, options: RecordOptions) -> Contents:
    kind = "data"
    try:
        kind = _format(name, path)
        with tempfile.TemporaryDirectory() if kind == "gzip" else nullcontext() as folder:
            if folder is not None:
                path = _gunzip(path, Path(folder) / "unpacked")
                kind = _format(name.removesuffix(".gz"), path)
            if kind not in READERS:
                raise UnsupportedFormat(f"It is packed twice. Unpack it, and send {SUPPORTED}.")
            contents = import_module(f"{__package__}.readers.{READERS[kind]}").read(path, options)
    except UnbraidError as error:
        raise type(error)(f"{quote(name)}: {error}") from None
    except MemoryError:
        raise TooLarge(
            f"{quote(name)} needs more memory than there is. Send a shorter stretch."
        ) from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InvalidRecord(f"{quote(name)} cannot be opened: {error.strerror}.") from None
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        # Libraries raise anything on a damaged file, and a panic in Rust is no Exception.
        cause = str(error).replace(str(path), "the file").strip().partition("\n")[0][:200]
        raise InvalidRecord(
            f"{quote(name)} is damaged, cut short or not the {kind} file that it seems to be "
            f"({ascii(cause)[1:-1][:300] or 'it ends too soon'}). Copy or export it again."
        ) from None
    contents.file = name
    return contents


def _format(name: str, path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        raise InvalidRecord("The file is empty (0 samples). Check the logger, or copy it again.")
    kind = next((k for k, sign in SIGNATURES.items() if re.match(sign, head, re.DOTALL)), None)
    if kind == "zip":
        return _zip_format(path)
    if kind is None and re.match(DOCUMENTS, head, re.IGNORECASE):
        raise UnsupportedFormat(f"It is JSON, XML or a document. Send {SUPPORTED}.")
    return kind or SUFFIXES.get(PurePath(name).suffix.lower(), "text")


def _zip_format(path: Path) -> str:
    if not zipfile.is_zipfile(path):
        raise cut_short("it is a zip archive, as .npz and .xlsx are, without its list of contents")
    with zipfile.ZipFile(path) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
    if any(name.startswith("xl/") for name in names):
        return "Excel"
    if all(name.endswith(".npy") for name in names):
        return "NumPy"
    raise UnsupportedFormat(f"It is a zip archive. Unpack it, and send {SUPPORTED}.")


def _gunzip(path: Path, target: Path) -> Path:
    # The size in the trailer is no guide: it wraps at 4 GB, and a cut file has none.
    with gzip.open(path) as packed, target.open("wb") as unpacked:
        while chunk := packed.read(1 << 22):
            check_unpacked(unpacked.tell() + len(chunk))
            unpacked.write(chunk)
    return target
