import numpy as np

from unbraid_core.campaign.scaling import scale_parts
from unbraid_core.modal.shapes import mac

SHAPE = np.array([1, -0.6, 0.3, 0.9 + 0.2j, -1.2, 0.5, 0.8, -0.2])
CHAIN = [[0, 1, 2], [5, 6, 7], [1, 2, 3, 4], [3, 4, 5, 6]]


def measured(rng, shape=SHAPE, rows=CHAIN, error=0.02):
    parts = np.full((len(rows), len(shape)), np.nan, complex)
    scales = rng.lognormal(0, 1, len(rows)) * np.exp(2j * np.pi * rng.random(len(rows)))
    for part, own, scale in zip(parts, rows, scales, strict=True):
        noise = rng.normal(0, error / np.sqrt(2), (len(own), 2)) @ [1, 1j]
        part[own] = scale * (shape[own] + noise)
    return parts, error * np.abs(scales[:, None]) * np.where(np.isnan(parts), np.nan, 1)


def test_a_chain_of_references_gives_the_shape_whatever_the_scales():
    parts, sds = measured(np.random.default_rng(0), error=1e-5)

    scaled = scale_parts(parts, sds)

    assert mac(scaled.shape[None], SHAPE[None]) > 1 - 1e-8
    rebuilt = np.outer(scaled.scales, scaled.shape)
    np.testing.assert_allclose(rebuilt[~np.isnan(parts)], parts[~np.isnan(parts)], rtol=1e-3)


def test_the_deviations_match_the_scatter_over_many_tests():
    rng, errors, stated = np.random.default_rng(1), [], []
    for _ in range(200):
        scaled = scale_parts(*measured(rng))
        factor = np.vdot(SHAPE, scaled.shape) / np.vdot(SHAPE, SHAPE)
        errors.append(np.abs(scaled.shape / factor - SHAPE) ** 2)
        stated.append(np.abs(scaled.shape_sd / factor) ** 2)

    ratios = np.sqrt(np.mean(errors, 0) / np.mean(stated, 0))
    assert ratios.min() > 0.65
    assert ratios.max() < 1.15


def test_a_reference_at_a_node_gives_a_finite_shape_that_is_known_to_be_loose():
    shape = np.array([0, 1, 0.8, -0.9, 1.1])

    scaled = scale_parts(*measured(np.random.default_rng(2), shape, [[0, 1, 2], [0, 3, 4]]))

    assert scaled.scale_sd.min() > 0.25
    assert (scaled.shape_sd[1:] > 0.2 * np.abs(scaled.shape[1:])).all()
    assert np.abs(scaled.shape[1:]).max() < 10 * np.abs(scaled.shape[1:]).min()
