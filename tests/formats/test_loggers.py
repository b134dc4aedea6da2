"""Sound, medical and earthquake files, archives, and files that a power cut ended."""

import datetime
import gzip
import struct
import zipfile

import edfio
import numpy as np
import pytest
import soundfile

from tests.formats.writers import (
    codes,
    csmip_channel,
    folded,
    smc,
    uff_set,
    waveform,
    write_mseed,
    write_tdms,
)
from unbraid_core.errors import TooLarge, UnsupportedFormat
from unbraid_core.formats import contents, read


@pytest.fixture
def saved(tmp_path):
    def write(content, name="upload"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def zipped(tmp_path):
    def write(members):
        with zipfile.ZipFile(tmp_path / "archive", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return tmp_path / "archive"

    return write


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64", "FLAC", "AIFF", "AU", "CAF"])
@pytest.mark.parametrize("bits", [16, 24])
def test_sound_keeps_its_counts(tmp_path, signals, kind, bits):
    counts = np.int32(1000 * signals)
    soundfile.write(tmp_path / "a", counts.T << (32 - bits), 8000, f"PCM_{bits}", format=kind)
    record = read(tmp_path / "a")
    np.testing.assert_array_equal(record.signals, counts)
    assert (record.sample_rate, record.warnings) == (8000, ())


def test_lossy_sound_is_named(tmp_path, signals):
    soundfile.write(tmp_path / "a", signals.T / 9, 8000, format="OGG")
    assert codes(read(tmp_path / "a")) == {"lossy_sound"}


def test_a_wav_with_a_comment_or_without_its_end(saved, signals):
    def chunk(tag, body):
        return tag + struct.pack("<I", len(body)) + body

    counts = np.uint8(128 + 20 * signals[0])
    layout = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, 100, 100, 1, 8))
    comment = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"raw data from deck\0\0"))
    whole = chunk(b"RIFF", b"WAVE" + layout + comment + chunk(b"data", counts.tobytes()))
    for lost, expected in ((0, set()), (50, {"cut_short"})):
        record = read(saved(whole[: len(whole) - lost]))
        np.testing.assert_array_equal(record.signals, [counts[: 200 - lost]])
        assert codes(record) == expected
    unclosed = chunk(b"RIFF", b"WAVE" + layout + chunk(b"data", b"")) + counts.tobytes()
    record = read(saved(unclosed))
    assert (record.signals.tolist(), codes(record)) == ([counts.tolist()], {"cut_short"})


def edf_bytes(signals, bdf=False, **fields):
    signal, file = (edfio.BdfSignal, edfio.Bdf) if bdf else (edfio.EdfSignal, edfio.Edf)
    leads = [
        signal(values, len(values) / 10, label=label, physical_dimension="uV")
        for label, values in signals.items()
    ]
    recording = edfio.Recording(startdate=datetime.date(2024, 3, 5))
    return file(leads, recording=recording, starttime=datetime.time(10), **fields).to_bytes()


@pytest.mark.parametrize("bdf", [False, True])
@pytest.mark.parametrize("annotations", [None, [edfio.EdfAnnotation(1, None, "blink")]])
def test_edf_and_bdf(saved, signals, bdf, annotations):
    leads = dict(zip(("Fp1", "Cz", "Status"), 50 * signals, strict=True))
    data = edf_bytes(leads, bdf, annotations=annotations)

    record, cut = read(saved(data)), read(saved(data[:-7]))

    np.testing.assert_allclose(record.signals, 50 * signals[:2], atol=0.01)
    assert (record.channels, record.sample_rate) == (("Fp1", "Cz"), 20)
    assert (record.origin.units, record.recorded_at.hour) == (["uV", "uV"], 10)
    assert (cut.samples, codes(cut)) == (180, {"cut_short", "left_out"})


def test_edf_with_two_rates_or_a_pause(saved, signals, refusal):
    data = edf_bytes({"ECG": signals[0], "SpO2": signals[1, :50]}, annotations=[])
    assert "'SpO2' at 5 Hz" in refusal(saved(data))
    data = data.replace(b"EDF+C", b"EDF+D")
    for second in (8, 7, 6):  # The last record is dropped, and the three before it come later.
        data = data.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 1))
    values = read(saved(data[:-1]), columns=["ECG"]).signals[0]
    np.testing.assert_allclose(values, np.insert(signals[0, :180], 120, [np.nan] * 20), atol=1e-3)


@pytest.mark.parametrize(("volume", "scale", "rate"), [(1, 1, 200), (2, 100, 100)])
def test_csmip(saved, signals, refusal, volume, scale, rate):
    values = scale * signals[:, :197]  # Large enough to fill their fields.
    text = "".join(csmip_channel(row, 1 + index, volume) for index, row in enumerate(values))

    record = read(saved(text))

    np.testing.assert_allclose(record.signals, values)
    assert (record.channels[2], record.sample_rate) == ("Chan 3: Up", rate)
    assert record.recorded_at.isoformat() == "2015-01-28T21:08:38.500000+00:00"
    assert "cut short" in refusal(saved(text[:3800]))


def test_csmip_from_film(saved, signals):
    head = csmip_channel(signals[0], 1, volume=1).replace("A test", "NO. OF POINTS =   200")
    pairs = np.c_[np.arange(200) / 200, signals[0].round(3)].ravel()
    record = read(saved("\n".join([*head.split("\r\n")[:27], *folded(pairs, "{:7.3f}", 10)])))
    np.testing.assert_array_equal(record.signals, signals[:1].round(3))
    assert record.sample_rate == 200


def test_cosmos(saved, signals):
    reals = [-999.0] * 100
    reals[33], reals[61] = 0.005, 10.0
    channels = [
        [
            "Corrected acceleration    (Format v01.20 with 13 text lines)",
            "Rcrd start time:2015/01/28 21:08: 8.000 UTC (Q=5)",
            f"Sta Chan   {number}: Up (Rcrdr Chan   1) Location:Deck",
            " 100 Real-header values follow on  17 lines, Format= (6F13.6)",
            *folded(reals, "{:13.6f}", 6),
            "     200 acceleration pts, approx   2 secs, units=cm/sec2(04), Format=(8F10.5)",
            *folded(100 * row, "{:10.5f}", 8),
            "End-of-data for Chan\n",
        ]
        for number, row in enumerate(signals, 1)
    ]
    record = read(saved("".join(map("\n".join, channels))))
    np.testing.assert_allclose(record.signals, 100 * signals)
    assert (record.channels[1], record.sample_rate) == ("Chan 2: Up", 100)
    assert record.recorded_at.second == 8


def test_smc(saved, signals):
    record = read(
        [saved(smc(row[:197], name), name) for name, row in zip("NEZ", signals, strict=True)]
    )
    np.testing.assert_array_equal(record.signals, signals[:, :197])
    assert (record.channels[0], record.sample_rate) == ("A tower N", 200)
    assert record.recorded_at.isoformat() == "1989-10-18T00:04:05.250000+00:00"

    timed = read(saved(smc(np.c_[np.arange(200) / 50, signals[0]].ravel(), rate=1.7e38)))
    np.testing.assert_array_equal(timed.signals, signals[:1])
    assert timed.sample_rate == 50


def test_an_agencys_archive(zipped, signals):
    members = {"README.txt": "Station 00000.", "map.pdf": "%PDF-1.7", "__MACOSX/._a": "\0\5"}
    for number, row in enumerate(signals, 1):
        members |= {f"CHAN00{number}.V{v}": csmip_channel(row, number, v) for v in (1, 2)}
    path = zipped(members)

    record = read(path)

    np.testing.assert_allclose(record.signals, signals)
    assert (record.sample_rate, len(record.warnings)) == (100, 2)
    assert read(path, dataset="*.v1").sample_rate == 200
    assert read(path, dataset="CHAN002.V2").channels == ("Chan 2: Up",)


def test_a_zip_of_tables(zipped, table, signals, refusal, monkeypatch):
    text = table("time,a,b,c\n").read_bytes()
    record = read(zipped({"../north/x.csv": text, "south/x.csv.gz": gzip.compress(text)}))
    np.testing.assert_array_equal(record.signals, [*signals, *signals])
    assert record.channels[3] == "south/x.csv.gz: a"
    assert "'b.h5'" in refusal(zipped({"a.csv": text, "b.h5": "damaged"}))
    assert "holds no record" in refusal(zipped({"a.txt": "A", "b.txt": "B"}), UnsupportedFormat)
    monkeypatch.setattr(contents, "MOST_UPLOAD_BYTES", 1.5 * len(text))
    packed = dict.fromkeys(("a.gz", "b.gz"), gzip.compress(text))
    assert "unpacks" in refusal(zipped(packed), TooLarge)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_uff_padded_to_80_columns(saved, signals, end):
    text = "".join(uff_set(row, 1 + node, width=80) for node, row in enumerate(signals))
    for content in (text, text.removesuffix("\n")):
        np.testing.assert_array_equal(read(saved(content.replace("\n", end))).signals, signals)


ENDINGS = {
    "cut": lambda data, last: data[:-100],
    "cut in a header": lambda data, last: data[: last + 20],
    "zeros": lambda data, last: data[:last] + bytes(4096),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kind", ["TDMS", "miniSEED"])
def test_what_a_power_cut_leaves(tmp_path, saved, kind, ending):
    counts = np.random.default_rng(0).integers(-999, 999, (4, 100), np.int32)

    def written(blocks):
        if kind == "TDMS":
            path = write_tdms(tmp_path / "a", [("g", {"a": row}, waveform()) for row in blocks])
        else:
            path = write_mseed(
                tmp_path / "a",
                [("HNZ", *e) for e in zip(range(4), [100] * 4, blocks, strict=False)],
            )
        return path.read_bytes()

    record = read(saved(ENDINGS[ending](written(counts), len(written(counts[:3])))))

    assert 300 <= record.samples < 400
    np.testing.assert_array_equal(record.signals[0], counts.ravel()[: record.samples])
    assert codes(record) == {"cut_short"}
