"""Train the judge of modal identification on simulated records, and write its weights.

    python -m benchmarks.judge

It sees no real record. The last sixth of the seeds is held out, for the calibration that it prints.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from unbraid_core.modal.fit.fitted import Fitted
from unbraid_core.modal.judge.features import Features, features_of
from unbraid_core.modal.judge.network import LINE, MODE, NEITHER, Judge
from unbraid_core.modal.search import search, settle
from unbraid_core.modal.shapes import mac
from unbraid_core.modal.spectrum import Poles, Spectrum
from unbraid_core.simulation.field import FieldRecord, field_record
from unbraid_core.spectra.periodogram import Periodogram

HIDDEN, STEPS, BATCH = 48, 6000, 512
# Noise on the standardised features, so that no verdict hangs on a detail of the simulator.
JITTER = 0.2


def fitted_poles(signals: np.ndarray) -> tuple[Fitted, Features, float] | None:
    """As `identify` has them, and one Fourier bin in cycles per sample."""
    signals = signals - signals.mean(1, keepdims=True)
    signals = np.ascontiguousarray(signals / signals.std(1, keepdims=True), "f")
    spectrum = Spectrum.of(Periodogram(torch.from_numpy(signals)))
    poles = search(spectrum, 0, np.inf, Poles.none(len(signals)), lambda: None)
    if not len(poles):
        return None
    fitted = settle(spectrum, poles, lambda: None)
    return fitted, features_of(spectrum, fitted), spectrum.periodogram.step / (2 * np.pi)


def true_modes(fitted: Fitted, record: FieldRecord, step: float) -> dict[int, int]:
    """Fitted pole -> true mode. A mode has one pole at most, so its satellites have none."""
    poles, widths = fitted.poles, record.damping_ratios * record.frequencies
    allowed = np.maximum(0.02 * record.frequencies, widths / 2)
    allowed = np.minimum(allowed, 3 * (widths + record.spreads) + 2 * step)
    misses = np.abs(poles.frequencies * step - record.frequencies[:, None]) / allowed[:, None]
    alike = mac(record.shapes / record.signals.std(1), poles.shapes)
    # A pole at a mode that is buried in the noise is there by chance.
    possible = (misses < 1) & (alike > 0.4) & (record.clearances[:, None] > 0.3)
    costs = misses / 2 - 2 * alike - 0.4 * np.log(fitted.heights * (poles.rates + 0.5))
    pairs = zip(*linear_sum_assignment(np.where(possible, costs, 1e3)), strict=True)
    return {pole: mode for mode, pole in pairs if possible[mode, pole]}


def labels_of(fitted: Fitted, record: FieldRecord, step: float) -> np.ndarray:
    apart = np.abs(fitted.poles.frequencies[:, None] * step - record.lines[:, 0])
    labels = np.where((apart < record.lines[:, 1] + 1.5 * step).any(1), LINE, NEITHER)
    labels[list(true_modes(fitted, record, step))] = MODE
    return labels


def example(seed: int) -> tuple[Features, np.ndarray] | None:
    record = field_record(seed)
    if (found := fitted_poles(record.signals)) is None:
        return None
    fitted, features, step = found
    return features, labels_of(fitted, record, step)


def joined(examples: list[tuple[Features, np.ndarray]]) -> tuple[Features, np.ndarray]:
    features = {
        name: np.concatenate([each[name] for each, _ in examples]) for name in examples[0][0]
    }
    return features, np.concatenate([labels for _, labels in examples])


def train(features: Features, labels: np.ndarray, steps: int = STEPS) -> Judge:
    values = np.stack(list(features.values()), 1)
    blank = np.zeros(0)
    judge = Judge(list(features), np.nanmean(values, 0), np.nanstd(values, 0) + 1e-3, blank, blank)
    inputs, targets = torch.tensor(judge.standardised(features)).float(), torch.tensor(labels)
    torch.manual_seed(0)
    layers = torch.nn.Linear(len(features), HIDDEN), torch.nn.Linear(HIDDEN, 3)
    network = torch.nn.Sequential(layers[0], torch.nn.Tanh(), layers[1])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for batch in torch.randint(len(labels), (steps, BATCH)):
        logits = network(inputs[batch] + JITTER * torch.randn(BATCH, len(features)))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, targets[batch]).backward()
        optimiser.step()
        schedule.step()
    hidden, output = (
        torch.vstack([each.weight.T, each.bias]).double().numpy(force=True) for each in layers
    )
    return replace(judge, hidden=hidden, output=output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=4200)
    records = parser.parse_args().records
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        examples = [each for each in pool.map(example, range(records), chunksize=20) if each]
    split = len(examples) * 5 // 6
    judge = train(*joined(examples[:split]))
    judge.save()
    features, labels = joined(examples[split:])
    confidences = judge.chances(features)[:, MODE]
    print("| Confidence | Held-out poles | Share that are modes |\n|---|---|---|")
    for low, high in zip(edges := (0, 0.1, 0.3, 0.5, 0.7, 0.9), (*edges[1:], 1), strict=True):
        inside = labels[(confidences >= low) & (confidences <= high)]
        print(f"| {low} to {high} | {len(inside):,} | {np.mean(inside == MODE):.0%} |")


if __name__ == "__main__":
    main()
