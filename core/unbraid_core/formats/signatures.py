"""The formats that can be read, and how a file's first bytes or its name tell which it has."""

import re
import zipfile
from pathlib import Path, PurePath

from unbraid_core.errors import UnsupportedFormat
from unbraid_core.formats.contents import NoRecord, check_unpacked, cut_short

SUPPORTED = (
    "a text table (CSV, TSV, LVM, TOA5), .npy, .npz, .mat, HDF5, NetCDF, Parquet, .xlsx, sound "
    "(WAV, FLAC, …), TDMS, UFF 58, miniSEED, CSMIP, COSMOS, SMC, EDF, BDF, or a zip of these"
)
# Each format's module in `readers`, which is imported when it is needed, and its usual suffixes.
READERS = {
    "text": ("text", ""),
    "LVM": ("text.lvm", ""),
    "NumPy": ("numpy_files", ".npy .npz"),
    "MATLAB": ("matlab", ".mat"),
    "HDF5": ("hdf5", ".h5 .hdf5"),
    "NetCDF": ("netcdf", ".nc"),
    "Parquet": ("parquet", ".parquet"),
    "Excel": ("excel", ".xlsx"),
    "sound": ("sound", ".wav .flac .aif .aiff .ogg .mp3 .au .voc .paf .sf .htk .avr .sds .pvf"),
    "TDMS": ("tdms", ".tdms"),
    "UFF": ("uff", ".uff .unv"),
    "miniSEED": ("mseed", ".mseed .miniseed"),
    "strong-motion": ("text.strong_motion", ".smc"),
    "EDF": ("edf", ".edf .bdf"),
}
SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "LVM": rb"(\xef\xbb\xbf)?LabVIEW Measurement",
    "NumPy": rb"\x93NUMPY",
    "HDF5": rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n\x1a\n",
    "NetCDF": rb"CDF[\x01\x02]",
    "MATLAB": rb".{124}(\x00\x01IM|\x01\x00MI)",
    "Parquet": rb"PAR1[\x00-\x1f]",
    "Excel": rb"\xd0\xcf\x11\xe0",
    "sound": rb"(RIFF|RIFX|RF64)....WAVE|riff\x2e\x91|FORM....(AIF[FC]|8SVX|16SV)|fLaC[\x00\x80]"
    rb"|OggS\x00|\.snd\x00|dns\..\x00|caff\x00|NIST_1A\n|Creative Voice|ID3[\x02-\x04]\x00",
    "TDMS": rb"TDSm",
    "UFF": rb"\s* {4}-1 *\r?\n {1,5}\d+[b \r\n]",
    "miniSEED": rb"MS\x03|[\d \x00]{6}[DRQM][ \x00].{12}[\x07\x08].[\x00\x01].[\x00-\x17]"
    rb"|[\d \x00]{6}[DRQM][ \x00].{12}.[\x07\x08].[\x00\x01][\x00-\x17]",
    "strong-motion": rb"[^\n]*\(Format v\d+\.\d+ with|"
    rb"\s*(?i:(un)?corrected accelerogram|response and fourier)"
    rb".*\n([ \d-]{4}\d){16} *\r?\n|[\d*][^\n]*\n([^\n]*\n){10}(([ \d-]{9}\d){8} *\r?\n){6}"
    rb"(.{4}\d{7}[Ee][-+]\d\d){5}",
    "EDF": rb"(0 {7}|\xffBIOSEMI)[^\n]{160}([ \d]\d[^\d\n][ \d]\d[^\d\n][ \d]\d){2}",
}
DOCUMENTS = (
    rb"(\xef\xbb\xbf)?\s*(%PDF|<\?xml|<!doctype|<html|\{\s*\"|\[\s*[\[{]|\[\s*-?\d[\d.e-]*,)"
)


def format_of(name: str, path: Path) -> str:
    """A key of `READERS`, "gzip" or "zip"."""
    with path.open("rb") as file:
        head = file.read(4096)
    if not head:
        raise NoRecord("The file is empty (0 samples). Check the logger, or copy it again.")
    kind = next((k for k, sign in SIGNATURES.items() if re.match(sign, head, re.DOTALL)), None)
    if kind == "zip":
        return _zip_format(path)
    if kind is None and re.match(DOCUMENTS, head, re.IGNORECASE):
        raise UnsupportedFormat(f"It is JSON, XML or a document. Send {SUPPORTED}.")
    # Where no signature fits, the name says whose error to give. MATLAB 4 has no signature.
    suffix = PurePath(name).suffix.lower()
    return kind or next((k for k, (_, usual) in READERS.items() if suffix in usual.split()), "text")


def _zip_format(path: Path) -> str:
    if not zipfile.is_zipfile(path):
        raise cut_short("it is a zip archive, as .npz and .xlsx are, without its list of contents")
    with zipfile.ZipFile(path) as archive:
        members = {member.filename: member.file_size for member in archive.infolist()}
    if any(name.startswith("xl/") for name in members):
        kind = "Excel"
    elif all(name.endswith(".npy") for name in members):
        kind = "NumPy"
    elif {"[Content_Types].xml", "mimetype"} & members.keys():
        raise UnsupportedFormat(f"It is an office document, but no .xlsx. Send {SUPPORTED}.")
    else:
        return "zip"
    check_unpacked(sum(members.values()))
    return kind
