from dataclasses import replace

import numpy as np
import pytest
import pyuff

from tests.campaign.bridge import FREQUENCIES, GEOMETRY, MODEL, NAMES, SHAPES, setup
from tests.report.made import made
from unbraid_core import UnbraidError
from unbraid_core.campaign.files import with_files
from unbraid_core.campaign.pairing import pair
from unbraid_core.campaign.uff import to_uff
from unbraid_core.formats.export import modes_csv
from unbraid_core.types.campaign import ReferenceMode
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.request import RunOptions

RECORD = setup(0, list(range(8)), samples=100)


def measured(names=NAMES, **changes):
    summary = made(3, 8, names=names, **changes)[0]
    for source, frequency, shape in zip(summary.sources, FREQUENCIES, SHAPES.T, strict=True):
        source.frequency, source.shape, source.phases = frequency, shape.tolist(), [0.0] * 8
    return summary


def read(tmp_path, content, **fields):
    (path := tmp_path / "modes").write_bytes(content)
    return with_files(RunOptions(**fields), [RECORD], (), [("modes", path)]).reference_modes


def test_pairs_go_by_shape_where_the_model_has_the_order_wrong():
    first, second, third = (mode["shape"] for mode in MODEL)
    given = [(8.0, second), (7.0, third), (9.0, first), (7.5, {"p0": 1, "p1": -1, "p2": 1})]
    references = [ReferenceMode(frequency=hertz, shape=shape) for hertz, shape in given]

    pairs = pair(measured(), references)

    assert [each.source for each in pairs] == [1, 2, None, None]
    assert pairs[0].frequency_shift == pytest.approx(5.5 / 8 - 1)
    assert pairs[2].macs == pytest.approx([1, 0, 0], abs=1e-9)
    assert pair(made(0)[0], references[:1])[0].macs == []


def test_tables_with_a_row_or_a_column_for_each_mode(tmp_path):
    by_row = b"Mode,Frequency [Hz],Damping (%),p0,p3\n1,2.5,1,0.5,1\n2,6,2,1,\n"
    by_column = "\ufeffchannel;1;2\nf (Hz);2,5;6\np0;0,5;1\np3;1;\n".encode()

    for table in (by_row, by_column):
        found = [(mode.frequency, mode.shape) for mode in read(tmp_path, table)]
        assert found == [(2.5, {"p0": 0.5, "p3": 1}), (6, {"p0": 1})]
    with pytest.raises(UnbraidError, match="headed frequency"):
        read(tmp_path, b"p0,p3\n1,2")


@pytest.mark.parametrize("write", [modes_csv, to_uff])
def test_a_result_is_a_reference_for_another_test(tmp_path, write):
    summary = measured(geometry=Geometry(**GEOMETRY))
    summary.sources[1].phases, summary.sources[1].mpc = np.linspace(-1, 1, 8).tolist(), 0.5

    pairs = pair(summary, read(tmp_path, write(summary), geometry=GEOMETRY))

    assert [each.mac for each in pairs] == pytest.approx([1, 1, 1])
    assert [each.frequency_shift for each in pairs] == pytest.approx([0, 0, 0], abs=1e-5)


def test_pyuff_reads_the_shapes_and_the_geometry(tmp_path):
    more = {"lines": [NAMES[:3], NAMES[5:]], "faces": [NAMES[:4], NAMES[3:]]}
    path = tmp_path / "modes.uff"
    path.write_bytes(to_uff(measured(geometry=Geometry(**GEOMETRY | more))))

    nodes, trace, elements, *modes = pyuff.UFF(str(path)).read_sets()

    assert nodes["x"] == [3 * place for place in range(8)]
    assert trace["nodes"].tolist() == [1, 2, 3, 0, 6, 7, 8]
    assert elements["quad"]["nodes_nums"] == [[1, 2, 3, 4]]
    assert len(elements["triangle"]["nodes_nums"]) == 3
    assert [mode["freq"] for mode in modes] == FREQUENCIES.tolist()
    assert modes[0]["modal_damp_vis"] == 0.012345
    np.testing.assert_allclose([mode["r3"] for mode in modes], SHAPES.T, atol=1e-5)


def test_channels_named_by_node_and_direction_need_no_geometry(tmp_path):
    names = [f"{node}{way}" for node in (10, 20, 30, 40) for way in ("+X", "-Z")]
    summary, path = measured(names), tmp_path / "modes.uff"
    path.write_bytes(to_uff(summary))
    record, file = replace(RECORD, channels=tuple(names)), [(path.name, path)]

    alone = with_files(RunOptions(), [record], (), file)
    both = with_files(RunOptions(), [record], file, file)

    assert list(both.geometry.points) == ["10", "20", "30", "40"]
    for options in (alone, both):
        assert [p.mac for p in pair(summary, options.reference_modes)] == pytest.approx([1, 1, 1])


def test_a_model_with_its_own_finer_nodes_is_matched_by_coordinates(tmp_path):
    x, path = np.arange(-3, 24.1, 0.75), tmp_path / "model.unv"
    nodes, still = np.arange(len(x))[::-1] + 101, np.zeros(len(x))
    common = {"type": 55, "analysis_type": 2, "data_ch": 2, "spec_data_type": 8, "load_case": 1}
    sets = [{"type": 15, "node_nums": nodes, "x": x, "y": still, "z": still}] + [
        common
        | {"mode_n": n + 1, "freq": 3.0 * n, "node_nums": nodes, "r1": still + 1, "r2": still}
        | {"r3": np.sin(n * np.pi * (x + 3) / 27)}
        for n in range(3)
    ]
    pyuff.UFF(str(path)).write_sets(sets, "overwrite")
    elsewhere = GEOMETRY | {"points": {name: [0, 9, n] for n, name in enumerate(NAMES)}}

    modes = read(tmp_path, path.read_bytes(), geometry=GEOMETRY)

    shapes = [[mode.shape[name] for name in NAMES] for mode in modes]
    np.testing.assert_allclose(shapes, SHAPES.T[:2], atol=1e-5)
    with pytest.raises(UnbraidError, match="no node at the point 'p0'"):
        read(tmp_path, path.read_bytes(), geometry=elsewhere)
    with pytest.raises(UnbraidError, match="Send a geometry"):
        read(tmp_path, path.read_bytes())
