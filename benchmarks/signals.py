"""The default request on mixtures of voices, beside FastICA or, with two channels, a binary mask.

python -m benchmarks.signals [FOLDER] [--seeds 6] [--first-seed 0]

The voices are synthesised, unless FOLDER holds four or more mono WAV files of one sample rate, each
a single source. Both peers are told the count.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy import signal
from scipy.io import wavfile
from scipy.stats import zscore

from benchmarks.separation import held
from unbraid_core import separate
from unbraid_core.simulation import voices
from unbraid_core.simulation.voices import Mixture, matched_decibels

# Sources, channels, and the noise as a share of each channel's rms.
SHAPES = ((2, 2, 0.1), (4, 4, 0.1), (3, 6, 0.1), (3, 2, 0.01), (4, 2, 0.01))


def masked(mixture: Mixture) -> np.ndarray:
    """Give each tile to the source whose true column is nearest, which flatters the mask."""
    columns = mixture.mixing / np.linalg.norm(mixture.mixing, axis=0)
    along = signal.stft(columns.T @ mixture.signals, nperseg=1024)[2]
    nearest = np.abs(along).argmax(0) == np.arange(len(along))[:, None, None]
    return signal.istft(along * nearest, nperseg=1024)[1][:, : mixture.signals.shape[1]]


def peer(mixture: Mixture) -> np.ndarray:
    if len(mixture.sources) > len(mixture.signals):
        return masked(mixture)
    return separate(mixture.signals, method="fastica", sources=len(mixture.sources)).means


def figures(mixture: Mixture, sample_rate: float) -> list[float]:
    began = time.perf_counter()
    result = separate(mixture.signals, sample_rate=sample_rate)
    seconds, sources = time.perf_counter() - began, mixture.sources
    counted = len(result.means) == len(sources)
    ours, theirs = (
        matched_decibels(rows, sources).mean() for rows in (result.means, peer(mixture))
    )
    return [ours, theirs, counted, held(result, sources) if counted else 0, seconds]


def read_sources(folder: Path) -> tuple[np.ndarray, float]:
    files = [wavfile.read(path) for path in sorted(folder.glob("*.wav"))]
    rates = {rate for rate, _ in files}
    if len(files) < 4 or len(rates) != 1 or any(samples.ndim != 1 for _, samples in files):
        raise SystemExit(f"{folder} must hold four or more mono WAV files of one sample rate.")
    length = min(len(samples) for _, samples in files)
    return zscore(np.array([samples[:length] for _, samples in files], float), axis=1), rates.pop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    real, rate = read_sources(options.folder) if options.folder else (None, voices.SAMPLE_RATE)
    print("| Sources | Channels | dB | The peer's dB | Counted right | In the 95% band | Seconds |")
    print("|---|---|---|---|---|---|---|")
    for count, channels, noise in SHAPES:
        rows = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            pool = voices.voices(5, seed=seed) if real is None else real
            sources = np.random.default_rng(seed).permutation(pool)[:count]
            rows.append(figures(voices.mix(sources, channels, noise, seed), rate))
        ours, theirs, counted, band, seconds = np.mean(rows, 0)
        print(
            f"| {count} | {channels} | {ours:.1f} | {theirs:.1f} | {counted:.0%} | {band:.0%} "
            f"| {seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
