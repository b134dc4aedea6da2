"""The time-frequency solver's pieces, against references that are plainly right."""

import numpy as np
import pytest
import torch

from unbraid_core.solvers.time_frequency import tiles
from unbraid_core.solvers.time_frequency.excerpt import MOST_VALUES, Excerpt
from unbraid_core.solvers.time_frequency.model import Model
from unbraid_core.solvers.time_frequency.posterior import _solved, posterior
from unbraid_core.solvers.time_frequency.prior import choose_priors, tilings_of
from unbraid_core.solvers.time_frequency.unmixing import evaluate


def normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("hop", [1, 2, 32])
def test_tiles_give_the_signal_back(hop):
    signals = normal(2, 256)
    rebuilt = tiles.from_tiles(tiles.to_tiles(signals, hop))
    torch.testing.assert_close(rebuilt, signals[:, hop:-hop])


def test_the_real_parts_are_orthonormal():
    basis = tiles.to_tiles(torch.eye(64), 8).real.flatten(1)
    torch.testing.assert_close(basis.T @ basis, torch.eye(56))


@pytest.mark.parametrize(("rows", "count"), [(1, 1), (2, 3), (4, 4)])
def test_a_tile_is_solved_as_a_dense_system_is(rows, count):
    columns, prior, values = normal(rows, count), normal(count, 3, 5).exp(), normal(rows, 2, 3, 5)
    noise = 0.1 * torch.eye(rows) + 0.05
    covariances = torch.einsum("ik,ktf,jk->tfij", columns, prior, columns) + noise
    filters = torch.linalg.solve(covariances, columns.expand(3, 5, -1, -1))

    gains, precisions = _solved(values, prior, columns, noise)

    close = {"rtol": 1e-3, "atol": 1e-4}
    torch.testing.assert_close(gains, torch.einsum("tfik,iptf->kptf", filters, values), **close)
    torch.testing.assert_close(precisions, torch.einsum("tfik,ik->ktf", filters, columns), **close)


def test_the_gradient_is_that_of_the_loss():
    signals = normal(3, 2048) * normal(3, 32).exp().repeat_interleave(64, 1)
    signals[0] = signals[0].cumsum(0) / 20
    excerpt, unmixing = Excerpt.of(signals), torch.eye(3).double() + 0.1 * normal(3, 3)
    priors = choose_priors(excerpt, unmixing, tilings_of(excerpt)).priors
    step = 1e-3 * normal(3, 3).double().fill_diagonal_(0)

    low, high = (evaluate(excerpt, unmixing + sign * step @ unmixing, priors) for sign in (-1, 1))

    slope = float((evaluate(excerpt, unmixing, priors).gradient * step).sum())
    assert (high.loss - low.loss) / 2 == pytest.approx(slope, rel=0.02)


def test_each_source_takes_the_tiles_that_suit_it():
    rng, times = np.random.default_rng(0), np.arange(16_384)
    clicks, tone = rng.standard_t(3, len(times)), np.sin(times) + 0.3 * rng.normal(size=len(times))
    excerpt = Excerpt.of(torch.tensor(np.array([clicks / clicks.std(), tone])).float())
    hops = choose_priors(excerpt, torch.eye(2).double(), tilings_of(excerpt)).hops
    assert hops[0] == 1
    assert hops[1] >= 128


def test_an_excerpt_is_bounded_and_leaves_out_silence():
    signals = normal(2, 3_000_000)
    signals[:, :1_000_000] = 0.5
    samples = Excerpt.of(signals).samples
    assert samples.numel() <= MOST_VALUES
    assert (samples != 0.5).all()


def test_blocks_leave_no_seams(monkeypatch):
    mixing, identity = torch.tensor([[1.0, 0.6, 0], [0, 0.8, 1]]).double(), torch.eye(2).double()
    noise, none = torch.full((2,), 1e-3).double(), torch.zeros(3, 3).double()
    model = Model(mixing, identity, noise, torch.ones(1).double(), none, none[0], 8, 3)
    signals = mixing.float() @ (normal(3, 5000) * normal(3, 50).exp().repeat_interleave(100, 1))
    whole = posterior(signals, model, lambda _: None)[0]

    monkeypatch.setattr("unbraid_core.devices.BLOCK", 64)
    pieces = posterior(signals, model, lambda _: None)[0]

    assert (pieces - whole).abs().max() < 0.02 * whole.abs().max()
