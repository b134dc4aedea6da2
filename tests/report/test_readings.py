"""What the report adds for each kind of result: modes to judge, sound, windows and campaigns."""

import io
import re
import wave
from base64 import b64decode
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import scipy.signal
import torch
from PIL import Image

from tests.report.made import made, mast
from tests.report.parsed import Page
from unbraid_core.pipeline.plot_spectra import plot_spectra, singular_values
from unbraid_core.report import wireframe
from unbraid_core.types.campaign import Pairing, Setup
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.result import Candidate, Sketch, Source, Window


def contents(address):
    return io.BytesIO(b64decode(address.partition(",")[2]))


def with_spectra(summary, sketch, signals, means=None):
    means = None if means is None else torch.tensor(means)
    return replace(sketch, **plot_spectra(torch.tensor(signals).float(), means, summary))


def voices(count, rate, samples, channels=2):
    summary, sketch = made(count, channels, rate, samples)
    voice = Source(kind="component", prior="time-frequency", explained_variance=0.3)
    return summary.model_copy(update={"sources": [voice] * count}), sketch


@pytest.mark.parametrize("channels", [3, 20])
def test_singular_values_are_those_of_welchs_cross_spectra(channels):
    rng = np.random.default_rng(0)
    sources = scipy.signal.lfilter([1], [1, -1.2, 0.9], rng.normal(size=(3, 1024)))
    signals = rng.normal(size=(channels, 3)) @ sources
    rows = signals[:, None], signals[None]
    expected, cross = scipy.signal.csd(*rows, nperseg=128, detrend=False)

    frequencies, values = singular_values(torch.tensor(signals))

    # Higher up, neighbouring bins are averaged.
    np.testing.assert_allclose(frequencies[:40], expected[1:41])
    dense = np.linalg.svd(cross.transpose(2, 0, 1), compute_uv=False)[1:41, :3]
    np.testing.assert_allclose(values.T[:40], dense, rtol=0.02)


def test_modes_come_with_what_it_takes_to_judge_them():
    peak = Candidate(frequency=40, damping_ratio=0.02, confidence=0.31)
    summary, sketch = made(channels=2, candidates=[peak])
    for source, shape in zip(summary.sources, ([1, 0], [1, 1], [0, -3]), strict=True):
        source.shape, source.phases, source.confidence = shape, [0, 0], 0.97
    signals = np.random.default_rng(0).normal(size=(2, 4000))

    page = Page(summary, with_spectra(summary, sketch, signals))

    assert page.has_row("1", "mode", "16.000 ± 0.034", "1.23 ± 0.23", "30.0", "0.98", "0.97")
    assert page.has_row("a", "candidate", "40.00", "2.0", "0.31")
    assert page.has_row("0", "1.00", "0.50", "0.00")
    assert len(page.styled("line second")) == 1
    assert len(page.styled("marker candidate")) == 2
    assert "Singular values" not in Page(summary, sketch).text


def test_sound_gets_spectrograms_and_players():
    rate, time = 48_000, np.arange(48_000) / 48_000
    low, high = (np.sin(2 * np.pi * hertz * time) for hertz in (1000, 4000))
    means = np.array([np.where(time < 0.5, low, high), low], np.float32)
    summary, sketch = voices(2, rate, len(time))
    sketch = with_spectra(summary, sketch, means, means)

    page = Page(summary, sketch, means=means)

    picture = next(held["href"] for tag, held in page.tags if tag == "image")
    levels = np.array(Image.open(contents(picture)))[::-1]
    loudest = sketch.spectrogram_frequencies[levels.argmax(0)]
    np.testing.assert_allclose(loudest[[10, -10]], [1000, 4000], atol=150)
    _, player = (held["src"] for tag, held in page.tags if tag == "audio")
    with wave.open(contents(player)) as file:
        played = np.frombuffer(file.readframes(10**6), "<i2")
        assert len(played) == file.getframerate()
    assert np.abs(np.fft.rfft(played)).argmax() == 1000
    assert page.text.index("Sources over time") < page.text.index("Spectrum")
    assert not re.search("damping|AutoMAC|<audio", Page(summary, sketch).html, re.IGNORECASE)
    assert "<audio" not in Page(*made(2, rate=rate), means=means).html


def test_sound_at_the_limits_stays_under_two_megabytes():
    summary, sketch = voices(64, 16_000, 10**8, channels=256)
    means = np.random.default_rng(0).normal(size=(8, 200_000)).astype(np.float32)

    page = Page(summary, with_spectra(summary, sketch, means, means), means=means)

    assert len(page.html.encode()) < 2_000_000


@pytest.mark.parametrize("dated", [True, False])
def test_windows_show_each_mode_over_time(dated):
    summary, _ = made(2)
    noon = datetime(2025, 3, 1, 12, tzinfo=UTC)
    windows = [
        Window(
            start=600 * index,
            samples=60_000,
            recorded_at=noon + timedelta(minutes=10 * index) if dated else None,
            conditions={},
            sources=[
                mode.model_copy(update={"frequency": mode.frequency * (1 - 0.002 * index)})
                for mode in summary.sources[: 0 if index == 3 else 2]
            ],
            channel_health=summary.channel_health,
            warnings=[],
        )
        for index in range(12)
    ]
    summary = summary.model_copy(update={"sources": [], "mixing": None, "windows": windows})

    page = Page(summary, Sketch(np.zeros(0), np.zeros(0)))

    assert "12 windows, typically with 2 modes, in 4 channels" in page.text
    assert page.has_row("29.64", "11 of 12", "29.34", "30.00")
    assert [dots["d"].count("M") for dots in page.styled("dots mode")] == [22, 11, 11]
    assert ("13:00" in page.text) == dated
    assert "Nothing in this record" not in page.text


def test_a_shape_swings_on_the_geometry_and_has_a_still_for_print():
    summary, sketch = made(1, 2)
    summary.geometry = mast(summary.diagnostics.channels)
    summary.sources[0].shape, summary.sources[0].phases = [-1, 2], [0, 0]

    page = Page(summary, sketch)

    def across(path):
        return np.array(re.findall(r"-?\d+", path), int)[::2]

    frames = next(held["values"] for tag, held in page.tags if tag == "animate").split(";")
    reach = wireframe.SWING * wireframe.RADIUS * np.cos(np.radians(wireframe.TURN))
    np.testing.assert_allclose(across(frames[0]), [0, -reach / 2, reach], atol=1)
    np.testing.assert_allclose(across(frames[4]), [0, reach / 2, -reach], atol=1)
    assert page.styled("edges still")[0]["d"] == frames[0] == frames[-1]
    assert "<script" not in page.html


def test_reference_modes_and_set_ups():
    pairing = [
        Pairing(
            reference_frequency=2.1, source=0, mac=0.95, frequency_shift=-0.0476, macs=[0.95, 0.1]
        ),
        Pairing(reference_frequency=9, macs=[0.2, None]),
    ]
    seen = {"frequencies": [2.02, None], "reference_macs": [0.99, None]}
    setups = [Setup(name="east.csv", channels=["floor 0"], samples=900, **seen)]

    page = Page(*made(2, pairing=pairing, setups=setups))

    assert page.has_row("r0", "paired", "2.100", "0", "2.000", "-4.76", "0.950")
    assert page.has_row("r1", "not seen", "9.000")
    assert page.has_row("r1", "0.20", "–")
    assert page.has_row("east.csv", "1 of 2", "1", "900", "+1.00", "0.990")
    assert "Only the summary was kept" not in page.text


def test_a_campaign_at_the_limits_stays_under_two_megabytes():
    rng = np.random.default_rng(0)
    summary, sketch = made(64, 256)
    points = {str(index): tuple(place) for index, place in enumerate(rng.random((2000, 3)))}
    sensors = {
        name: {"point": name[6:], "direction": (0, 0, 1)} for name in summary.diagnostics.channels
    }
    faces = rng.integers(0, 2000, (5000, 4)).astype(str).tolist()
    summary.geometry = Geometry(points=points, sensors=sensors, faces=faces)
    summary.pairing = [
        Pairing(reference_frequency=1, macs=row) for row in rng.random((200, 64)).tolist()
    ]

    page = Page(summary, sketch)

    assert len(page.html.encode()) < 2_000_000
    assert "only the lowest modes are drawn" in page.text
