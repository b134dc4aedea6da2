import numpy as np
import pytest

from unbraid_core import UnbraidError
from unbraid_core.formats import read


@pytest.fixture
def signals():
    """Three channels of 200 samples that survive being written with four decimals."""
    return np.random.default_rng(0).normal(size=(3, 200)).round(4)


@pytest.fixture
def table(tmp_path, signals):
    """Write `signals` as text. `row` is a format, or a function of the index and the values."""

    def write(head, row="{t:.2f},{v}", tail="", name="table.csv", keep=range(200), separator=","):
        lines = []
        for index in keep:
            values = separator.join(f"{value:.4f}" for value in signals[:, index])
            fields = {"n": index, "t": index / 100, "v": values}
            lines.append(row(index, values) if callable(row) else row.format(**fields))
        path = tmp_path / name
        path.write_text(head + "\n".join(lines) + "\n" + tail, encoding="utf-8")
        return path

    return write


@pytest.fixture
def refusal():
    """The message that reading gives, which must be short and of the expected kind."""

    def message(path, kind=UnbraidError, **options):
        with pytest.raises(kind) as caught:
            read(path, **options)
        assert len(str(caught.value)) < 1000
        return str(caught.value)

    return message
