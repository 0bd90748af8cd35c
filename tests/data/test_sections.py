"""Sections are told apart, and one section is never taken for several."""

import itertools

import anndata
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.data.tissue import Tissue


def at(points, **obs):
    frame = pd.DataFrame(obs, index=[f"s{i}" for i in range(len(points))])
    return anndata.AnnData(obs=frame, obsm={"spatial": np.asarray(points, float)})


def lattice(hexagonal=False, side=30):
    row, column = np.divmod(np.arange(side**2), side)
    return np.column_stack([column + row % 2 / 2, row * 0.75**0.5] if hexagonal else [column, row]) * 1.0


def stacked(first, second, **obs):
    sizes = [len(first), len(second)]
    return at(np.vstack([first, second]), **{name: np.repeat(pair, sizes) for name, pair in obs.items()})


def test_repeated_positions_need_a_name_for_the_sections():
    with pytest.raises(sm.InputError, match=r"900 of 900 positions repeat.*section_key"):
        _ = Tissue.of(stacked(lattice(), lattice())).sections
    assert list(Tissue.of(stacked(lattice(), lattice(), library_id=["b", "a"])).sections[[0, -1]]) == [
        "b",
        "a",
    ]
    named = Tissue.of(stacked(lattice(), lattice(), depth=[10, 2]), section_key="depth")
    assert list(named.sections.categories) == ["2", "10"]


def test_regions_and_libraries_are_combined(annotating):
    table = at(np.vstack([lattice(side=3)] * 4), library_id=np.tile(np.repeat(["l", "m"], 9), 2))
    table = annotating(table, np.repeat(["a", "b"], 18), range(36))
    assert list(Tissue.of(table).sections[::9]) == ["l-a", "m-a", "l-b", "m-b"]


def test_a_location_without_a_section_is_named():
    with pytest.raises(sm.InputError, match="names no section for 's1'"):
        _ = Tissue.of(at(np.eye(2), slide=["a", None]), section_key="slide").sections


@pytest.mark.parametrize("hexagonal", [False, True])
@pytest.mark.parametrize(("shift", "angle"), [((0.03, 0.02), 0), ((0.3, 0.2), 0), ((0.1, 0.3), 0.1)])
def test_overlaid_lattices_show_in_the_layout(hexagonal, shift, angle):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    with pytest.raises(sm.InputError, match=r"(interleaved lattices|a twin).*section_key"):
        _ = Tissue.of(stacked(lattice(hexagonal), lattice(hexagonal) @ turn + shift)).sections


def test_overlaid_cells_show_in_a_column():
    first, second = np.random.default_rng(0).uniform(0, 30, (2, 900, 2))
    with pytest.raises(sm.InputError, match=r"obs\['batch'\] overlap.*section_key"):
        _ = Tissue.of(stacked(first, second, batch=["a", "b"])).sections
    assert len(Tissue.of(stacked(first, second + 40, batch=["a", "b"])).sections.categories) == 1


@pytest.mark.parametrize("seed", range(3))
def test_one_section_passes_whatever_its_layout_and_columns(seed):
    random = np.random.default_rng(seed)
    layouts = [random.uniform(0, 30, (900, 2)), random.uniform(0, 9, (900, 3)), lattice() * [1, 2]]
    for hexagonal in (False, True):
        full = lattice(hexagonal)
        layouts += [full[random.random(900) < share] for share in (0.2, 0.5, 0.7, 0.9, 1)]
        layouts += [full + random.normal(0, jitter, full.shape) for jitter in (0.01, 0.03, 0.05, 0.1, 0.3)]
    for points in layouts:
        columns = {"batch": random.choice(["a", "b"], len(points)), "type": np.arange(len(points)) % 3}
        assert len(Tissue.of(at(points, **columns)).sections.categories) == 1


def test_no_real_section_is_taken_for_several_and_pairs_are(shared):
    def geometry(path):
        backed = anndata.read_h5ad(path, backed="r")
        backed.file.close()
        return anndata.AnnData(obs=backed.obs, obsm={"spatial": backed.obsm["spatial"]})

    real = {path.stem: geometry(path) for path in (shared / "data" / "sections").glob("*.h5ad")}
    for table in real.values():
        assert len(Tissue.of(table).sections.categories) == 1
    for names in itertools.combinations([name for name in real if name.startswith("dlpfc")], 2):
        with pytest.raises(sm.InputError, match="section_key"):
            _ = Tissue.of(stacked(*(real[name].obsm["spatial"] for name in names))).sections
    for names in (["st_breast_layer1", "st_breast_layer2"], ["her2_A1", "her2_H1"]):
        both = anndata.concat([real[name] for name in names], index_unique="-")
        with pytest.raises(sm.InputError, match="section_key"):
            _ = Tissue.of(both).sections
    cells = [real[f"merfish_hypothalamus_{depth}"].obsm["spatial"] for depth in ("04", "14")]
    with pytest.raises(sm.InputError, match=r"obs\['bregma'\]"):
        _ = Tissue.of(stacked(*(xy - xy.mean(axis=0) for xy in cells), bregma=[-0.04, -0.14])).sections


@pytest.mark.parametrize("column", ["animal", "Patient ID", "genotype"])
def test_overlaid_animals_are_refused_by_their_column(column):
    first, second = np.random.default_rng(0).uniform(0, 30, (2, 900, 2))
    with pytest.raises(sm.InputError, match=rf"obs\['{column}'\] overlap"):
        _ = Tissue.of(stacked(first, second, **{column: [1, 2]})).sections
