import csv
import io
import json

import numpy as np
import pytest
from scipy.io import wavfile

from benchmarks.files import summary_of
from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import export
from unbraid_core.types.result import Window

MEANS = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32).T


def rows(data):
    return list(csv.reader(io.StringIO(data.decode())))


@pytest.mark.parametrize("sources", [0, 2])
@pytest.mark.parametrize("posterior", [True, False])
def test_every_format_holds_the_same_numbers(sources, posterior):
    summary, means = summary_of(sources, 50), MEANS[:sources]
    variances = means**2 if posterior else None

    as_json = json.loads(export.to_json(summary, means, variances))
    as_npz = np.load(io.BytesIO(export.to_npz(summary, means, variances)), allow_pickle=False)
    header, *table = rows(export.to_csv(summary, means, variances))

    for name in ("means", "length_scales", "mixing", "offsets", "noise_variances"):
        np.testing.assert_allclose(np.ravel(as_json[name]), as_npz[name].ravel(), rtol=1e-6)
    np.testing.assert_array_equal(as_npz["means"], means, strict=True)
    assert as_npz["mixing"].shape == (2, sources)
    assert ("variances" in as_npz) == (as_json["variances"] is not None) == posterior
    assert json.loads(as_npz["summary"].item())["sources"] == as_json["sources"]
    expected = [np.arange(50) / 100, *means, *(variances if posterior else [])]
    np.testing.assert_array_equal(np.float32(table).T, np.float32(expected))
    assert header[: 1 + sources] == ["time (s)", "mean_0", "mean_1"][: 1 + sources]


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", " =a", "\ta"])
def test_a_name_like_a_formula_stays_text(name):
    header, *modes = rows(export.modes_csv(summary_of(2, 50, channels=[name, 'a,"b"'])))
    first = dict(zip(header, modes[0], strict=True))
    assert (first[f"'{name} shape"], first['a,"b" shape']) == ("1.0", "-0.5")
    assert [mode[1] for mode in modes] == ["1.0", "2.0"]


def test_sources_as_sound():
    means = np.vstack([1000 * MEANS, np.zeros((1, 50), np.float32)])
    rate, frames = wavfile.read(io.BytesIO(export.to_wav(summary_of(3, 50), means, None)))
    assert (rate, frames.dtype) == (100, np.float32)
    np.testing.assert_allclose(np.abs(frames).max(axis=0), [0.9, 0.9, 0], rtol=1e-6)
    np.testing.assert_allclose(frames[:, 1] / frames[0, 1], MEANS[1] / MEANS[1, 0], rtol=1e-5)


@pytest.mark.parametrize(("rate", "said"), [(None, "no sample_rate"), (0.1, "0.1 Hz")])
def test_sound_needs_a_rate(rate, said):
    with pytest.raises(InvalidRecord, match=said):
        export.wav_bytes(MEANS, rate)


def test_times_count_from_the_start_of_the_file():
    summary = summary_of(2, 50)
    summary.diagnostics.window = (60.0, 60.5)
    _, first, *_, last = rows(export.to_csv(summary, MEANS, None))
    assert (first[0], last[0]) == ("60.0", "60.49")


def test_modes_have_units_and_names_that_excel_can_read():
    plain = export.modes_csv(summary_of(2, 50))
    assert plain.startswith(b"source,frequency (Hz),frequency_sd (Hz),damping_ratio,")
    marked = export.modes_csv(summary_of(2, 50, channels=["Süd", "b"]))
    assert marked.startswith(b"\xef\xbb\xbfsource,")


def test_modes_of_windows():
    summary = summary_of(2, 50)
    fields = {"samples": 25, "recorded_at": None, "conditions": {}, "sources": summary.sources}
    windows = [Window(start=start, channel_health=[], warnings=[], **fields) for start in (0, 9)]
    header, *modes = rows(export.modes_csv(summary.model_copy(update={"windows": windows})))
    assert header[:4] == ["start (s)", "recorded_at", "source", "frequency (Hz)"]
    assert [(mode[0], mode[3]) for mode in modes[1:3]] == [("0.0", "2.0"), ("9.0", "1.0")]
