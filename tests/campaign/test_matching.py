import numpy as np

from unbraid_core.campaign.matching import Peak, follow

BENDING, TWISTING = [1, 1], [1, -1]


def mode(frequency, references=BENDING, confidence=0.99):
    return Peak(frequency, 0.001 * frequency, 0.01, confidence, np.array(references, complex), 0)


def candidate(frequency, confidence):
    return Peak(frequency, 0, 0.01, confidence, np.full(2, np.nan), None)


def followed(*setups):
    tracks, _ = follow(setups)
    kept = [track for track in tracks if track.confidence(len(setups)) >= 0.5]
    return sorted([track.peaks[k].frequency for k in sorted(track.peaks)] for track in kept)


def test_close_modes_that_change_places_are_told_apart_by_the_references():
    first, second = [mode(5.0), mode(5.03, TWISTING)], [mode(5.0, TWISTING), mode(5.03)]

    assert followed(first, second) == [[5.0, 5.03], [5.03, 5.0]]


def test_a_drift_of_all_modes_beyond_their_spacing_is_taken_out():
    warm, cold = ([mode(f * drift) for f in (2, 5, 5.2, 9)] for drift in (1, 1.04))

    assert followed(warm, cold) == [[f, f * 1.04] for f in (2, 5, 5.2, 9)]


def test_a_reference_turned_round_doubles_no_mode():
    first, second = ([mode(f, shape) for f in (2, 5, 9)] for shape in (BENDING, TWISTING))

    assert followed(first, second) == [[2, 2], [5, 5], [9, 9]]


def test_doubtful_peaks_that_recur_are_a_mode_and_a_lone_one_is_not():
    setups = [[mode(2), candidate(7 + 0.01 * k, 0.3)] for k in range(3)]
    setups[0].append(mode(12, confidence=0.6))
    setups[1].append(mode(15))

    assert followed(*setups) == [[2, 2, 2], [7, 7.01, 7.02], [15]]
