"""Models that the first release stored must give today what they gave then.

format-1-models.zip was written by that release, and is never written again. It has a folder for
each method and each form of each solver: the fields of the model's Redis hash, a new record, and
what `from_job` gave on that record. The fits are brief, since only their reapplication matters.
"""

import json
from pathlib import Path
from types import SimpleNamespace
from zipfile import Path as Archive

import numpy as np
import pytest

from unbraid_core import make_record, separate
from unbraid_store.bundles import fetch
from unbraid_store.packing import unpack_model

FOLDERS = list(Archive(Path(__file__).with_name("format-1-models.zip")).iterdir())
FACTS = ("frequency", "frequency_sd", "damping_ratio", "damping_ratio_sd", "shape", "phases")


def stored_model(folder):
    fields = {file.name: file.read_bytes() for file in (folder / "model").iterdir()}
    redis = SimpleNamespace(
        hget=lambda _, name: fields[name], hmget=lambda _, names: [fields[n] for n in names]
    )
    return unpack_model(fetch(redis, "model"))


def assert_close(now, then, share=2e-3):
    assert (now is None) == (then is None)
    if then is not None:
        then = np.array(then, float)
        size = np.abs(np.nan_to_num(then)).max()
        np.testing.assert_allclose(np.array(now, float), then, rtol=share, atol=2e-3 * size + 1e-6)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_model_gives_what_it_gave(folder):
    model, then = stored_model(folder), json.loads((folder / "summary.json").read_text())
    with (folder / "applied.npz").open("rb") as file:
        arrays = dict(np.load(file))

    record = make_record(arrays["signals"], model.sample_rate, time_axis=1)
    result = separate(record, model=model, device="cpu")

    assert_close(result.means, arrays["means"])
    # Near the edges, variances come from random draws that are solved only roughly.
    assert_close(result.variances, arrays.get("variances"), 0.02)
    now = result.summary.model_dump()
    for name in ("length_scales", "mixing", "offsets", "noise_variances"):
        assert_close(now[name], then[name])
    for source, stored in zip(now["sources"], then["sources"], strict=True):
        assert (source["kind"], source["prior"]) == (stored["kind"], stored["prior"])
        for name in FACTS:
            assert_close(source[name], stored[name])
