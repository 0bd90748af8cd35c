"""Each platform's own files, and the objects that other packages' readers make of them."""

import gzip
import json
import shutil
import tracemalloc
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import spatialmodel as sm
from spatialmodel.data.tissue import Tissue
from spatialmodel.io.readers import stereoseq
from spatialmodel.spatial.units import microns_per_unit

PIXELS = np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8)


def pack(folder, prefix, target):
    """Copy a folder's files as GEO has them: flat, with a prefix, and each packed."""
    target.mkdir(exist_ok=True)
    for file in (file for file in folder.rglob("*") if file.is_file()):
        name = prefix + file.name.removesuffix(".gz") + ".gz"
        content = file.read_bytes()
        (target / name).write_bytes(content if file.suffix == ".gz" else gzip.compress(content))


def assert_same(data, table):
    tissue = Tissue.of(data)
    assert list(tissue.table.var_names) == list(table.var_names)
    np.testing.assert_array_equal(tissue.counts.select().toarray(), table.X.toarray())
    np.testing.assert_allclose(tissue.coordinates, table.obsm["spatial"])


@pytest.mark.parametrize(
    ("name", "shape", "n_controls", "cell", "xy", "microns"),
    [
        ("cosmx", (27, 960), 10, "367_1", [171619, 12121.6666666667], None),
        ("merscope", (1058, 88), 39, "112824700230101249", [6765.2489937702, 1195.8734859086], 1),
        ("xenium", (526, 30), 3, "jcccmpde-1", [1303.90404663086, 1345.70491333008], 1),
    ],
)
def test_real_folders_also_as_geo_has_them(shared, tmp_path, name, shape, n_controls, cell, xy, microns):
    folder = shared / "data/vendors" / name
    table = sm.read(folder)["table"]
    assert (table.shape, (~Tissue.of(table).is_gene).sum()) == (shape, n_controls)
    np.testing.assert_allclose(table[cell].obsm["spatial"][0], xy)
    assert table.uns.get("microns_per_unit") == microns
    for prefix in ("GSM1_a_", "GSM2_b_"):
        pack(folder, prefix, tmp_path)
    both = sm.read(tmp_path)["table"]
    assert [name[:6] for name in both.obs["library_id"].cat.categories] == ["GSM1_a", "GSM2_b"]
    assert (both.X[table.n_obs :] != table.X).nnz == 0
    assert both.uns.get("microns_per_unit") == microns


@pytest.fixture(scope="module")
def cosmx(tmp_path_factory):
    """Nine adjoining fields, and the cells' true positions by id."""
    folder, random = tmp_path_factory.mktemp("cosmx"), np.random.default_rng(0)
    fov, cell = np.divmod(np.arange(9 * 61), 61)
    local = random.integers(0, 100, (len(fov), 2))
    slide = local * [1, -1] + 100 * np.column_stack(np.divmod(fov, 3))
    ids = pd.DataFrame({"fov": fov + 1, "cell_ID": cell})
    counts = pd.DataFrame(random.poisson(2, (len(fov), 3)), columns=["Actb", "Gfap", "NegPrb1"])
    ids.join(counts).to_csv(folder / "run_exprMat_file.csv", index=False)
    names = [f"Center{axis}_{frame}_px" for frame in ("local", "global") for axis in "XY"]
    cells = ids.join(pd.DataFrame(np.hstack([local, slide]), columns=names))[cell > 0]
    cells = cells.assign(Area=400, AspectRatio=1.0, **{"Area.um2": 400 * 0.168**2}).sample(
        frac=1, random_state=0
    )
    cells.to_csv(folder / "run_metadata_file.csv", index=False)
    (folder / "run_fov_positions_file.csv").write_text("fov,x_global_px,y_global_px\n1,0,0\n")
    for inner in ("CellComposite", "CellLabels"):
        (folder / inner).mkdir()
    for number in range(1, 10):
        tifffile.imwrite(folder / f"CellLabels/CellLabels_F{number:03}.tif", np.ones((100, 100), np.uint16))
    return folder, cells.set_axis(cells["cell_ID"].astype(str) + "_" + cells["fov"].astype(str))


def assert_one_slide(data, cells):
    tissue = Tissue.of(data)
    np.testing.assert_allclose(
        tissue.coordinates, cells.loc[tissue.locations].filter(like="global"), atol=1e-6
    )
    assert len(tissue.sections.categories) == 1
    assert (
        pd.crosstab(tissue.fields, cells.loc[tissue.locations, "fov"].to_numpy()).max().tolist() == [60] * 9
    )


@pytest.fixture
def peer(monkeypatch):
    """spatialdata-io, whose readers pass an argument that the newest anndata has dropped."""
    with warnings.catch_warnings(action="ignore"):
        import spatialdata_io

        build = anndata.AnnData.__init__

        def without_dtype(*arguments, dtype=None, **parts):
            build(*arguments, **parts)

        monkeypatch.setattr(anndata.AnnData, "__init__", without_dtype)
        yield spatialdata_io


def test_cosmx_fields_are_one_section_whoever_reads_them(cosmx, peer):
    folder, cells = cosmx
    with warnings.catch_warnings(action="ignore"):
        theirs = peer.cosmx(folder, transcripts=False)
    ours = sm.read(folder)
    # squidpy's layout
    plain = anndata.AnnData(ours["table"].X, cells.loc[ours["table"].obs_names], ours["table"].var[[]])
    plain.obsm = {
        "spatial": plain.obs.filter(like="local").to_numpy(),
        "spatial_fov": ours["table"].obsm["spatial"],
    }
    for data in (ours, theirs, plain):
        assert_one_slide(data, cells)
        assert list(Tissue.of(data).is_gene) == [True, True, False]
        assert microns_per_unit(Tissue.of(data)).microns == pytest.approx(0.168)
    del theirs["table"].obsm["global"]
    assert_one_slide(theirs, cells)


def test_positions_within_fields_are_never_taken_for_the_slides(cosmx):
    cells = cosmx[1]
    table = anndata.AnnData(
        obs=cells[["fov"]].assign(all=1), obsm={"spatial": cells.filter(like="local").to_numpy()}
    )
    for key in (None, "all"):
        with pytest.raises(sm.InputError, match="fields of view lie on top of each other"):
            _ = Tissue.of(table, section_key=key).sections
    assert len(Tissue.of(table, section_key="fov").sections.categories) == 9


def test_merscope_regions_are_sections_like_spatialdata_ios(shared, tmp_path, peer):
    for region in ("region_0", "region_1"):
        shutil.copytree(shared / "data/vendors/merscope", tmp_path / region, copy_function=shutil.copyfile)
    ours = Tissue.of(sm.read(tmp_path))
    assert list(ours.sections.categories) == ["region_0", "region_1"]
    with warnings.catch_warnings(action="ignore"):
        from spatialdata_io.readers.merscope import _get_table

        files = (tmp_path / "region_0" / name for name in ("cell_by_gene.csv", "cell_metadata.csv"))
        theirs = Tissue.of(_get_table(*files, "region_0", "slide", "slide", "cells"))
    first = ours.subset(np.asarray(ours.sections == "region_0"))
    assert (first.counts.select(genes=np.flatnonzero(ours.is_gene)) != theirs.counts.select()).nnz == 0
    np.testing.assert_allclose(first.coordinates, theirs.coordinates)
    assert microns_per_unit(theirs).microns == 1


def gem(n, seed=0, side=200, n_genes=5):
    random = np.random.default_rng(seed)
    columns = {"geneID": np.char.add("g", random.integers(0, n_genes, n).astype(str))}
    columns |= {"x": random.integers(0, side, n) + 99_900, "y": random.integers(0, side, n)}
    return pd.DataFrame(columns | {"MIDCount": random.integers(1, 4, n), "ExonCount": 1})


GEM_STYLES = {
    "SAW": lambda rows: (
        "#FileFormat=GEMv0.1\n#SortedBy=None\n#BinSize=1\n#OffsetX=0\n" + rows.to_csv(sep="\t", index=False)
    ),
    "R": lambda rows: rows.to_csv(sep=" ", quoting=2, index_label=False).replace(" 100000 ", " 1e+05 "),
    "spreadsheet": lambda rows: (
        "\ufeffMy chip;;;;\r\n;;;;\r\n"
        + rows.astype({"x": float}).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
        + ";;;;\r\n"
    ),
    "thousands": lambda rows: (
        rows.assign(x=(rows["x"] / 1_000).map("{:.3f}".format)).iloc[:, ::-1].to_csv(sep="\t")
    ),
    "symbols": lambda rows: rows.assign(geneName=rows["geneID"], geneID="ENS" + rows["geneID"]).to_csv(
        index=False
    ),
}


@given(
    style=st.sampled_from(list(GEM_STYLES)), size=st.sampled_from([None, 1, 20, 64]), seed=st.integers(0, 9)
)
def test_a_gem_file_is_summed_in_bins(tmp_path_factory, style, size, seed):
    path, rows, side = tmp_path_factory.mktemp("gem") / "chip.txt", gem(300, seed), size or 50
    path.write_bytes(GEM_STYLES[style](rows).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stereoseq, "_CHUNK_ROWS", 70)
        reader = stereoseq.StereoSeq(size)
        table = reader.read(reader.find(path)[""])
    expected = rows.pivot_table("MIDCount", [rows["x"] // side, rows["y"] // side], "geneID", "sum", 0)
    np.testing.assert_array_equal(table.X.toarray(), expected)
    np.testing.assert_array_equal(table.obsm["spatial"], (np.array(list(expected.index)) + 0.5) * side)
    assert list(table.var_names) == list(expected.columns)


def test_a_gem_folder_its_stored_bins_and_its_faults(tmp_path):
    rows = gem(300)
    rows.to_csv(tmp_path / "A1.tissue.gem.gz", sep="\t", index=False)
    gem(9).to_csv(tmp_path / "A1.raw.gem.gz", sep="\t", index=False)
    table = sm.read(tmp_path, bin_size=100)["table"]
    assert (table.shape, table.X.sum(), table.uns["microns_per_unit"]) == (
        (4, 5),
        rows["MIDCount"].sum(),
        0.5,
    )
    for unit in (1, 50):
        binned = rows.assign(x=rows["x"] // 50 * unit, y=rows["y"] // 50 * unit)
        (tmp_path / "b.gem").write_text("#BinSize=50\n" + binned.to_csv(sep="\t", index=False))
        assert_same(sm.read(tmp_path / "b.gem", bin_size=100), table)
    (tmp_path / "b.gem").write_text(rows.to_csv(sep="\t", index=False) + "g1\t5")
    with pytest.raises(sm.InputError, match="line 302"):
        sm.read(tmp_path / "b.gem")


def test_a_gem_files_memory_follows_its_bins(tmp_path, monkeypatch):
    monkeypatch.setattr(stereoseq, "_CHUNK_ROWS", 5_000)
    monkeypatch.setattr(
        "spatialmodel.io.text.delimited._encoding", lambda path: "utf-8"
    )  # which samples 4 MiB
    header, _, body = gem(20_000).to_csv(index=False).partition("\n")
    peaks = []
    for repeats in (1, 1, 10):
        (tmp_path / "a.gem").write_text(f"{header}\n{body * repeats}")
        tracemalloc.start()
        stereoseq.StereoSeq().read(tmp_path / "a.gem")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_slideseq_and_curio(table, tmp_path):
    beads = pd.DataFrame(table.obsm["spatial"], table.obs_names, ["xcoord", "ycoord"])[::-1]
    (slideseq := tmp_path / "slideseq").mkdir()
    table.to_df().T.rename_axis("GENE").to_csv(slideseq / "Puck_1.digital_expression.txt.gz", sep="\t")
    beads.rename_axis("barcodes").to_csv(slideseq / "Puck_1_bead_locations.csv")
    (curio := tmp_path / "curio").mkdir()
    scipy.io.mmwrite(curio / "s_MoleculesPerMatchedBead.mtx", table.X.T)
    (curio / "s_genes.tsv").write_text("\n".join(table.var_names))
    (curio / "s_barcodes.tsv").write_text("\n".join(table.obs_names))
    beads.set_axis(["SPATIAL_1", "SPATIAL_2"], axis=1).to_csv(curio / "s_MatchedBeadLocation.csv")
    sm.write(table, curio / "s_anndata.h5ad")
    for path, microns in [(slideseq, 0.65), (curio, 1), (curio / "s_anndata.h5ad", 1)]:
        sdata = sm.read(path)
        assert_same(sdata, table)
        assert sdata["table"].uns["microns_per_unit"] == microns
    sm.testing.check_reader(sm.io.readers.SlideSeq(), slideseq)
    sm.testing.check_reader(sm.io.readers.Curio(), curio)


def test_each_sample_in_a_geo_folder_has_its_own_files(table, tmp_path, write_visium):
    other = table[:12].copy()
    other.obsm["spatial"] += 3
    write_visium(table, tmp_path / "a", matrix="filtered_feature_bc_matrix")
    write_visium(other, tmp_path / "b", "tissue_positions.parquet")
    pack(tmp_path / "a", "GSM1_", tmp_path / "geo")
    pack(tmp_path / "b", "GSM10_tumour_", tmp_path / "geo")
    sdata = sm.read(tmp_path / "geo")
    assert_same(sdata, anndata.concat([table, other], index_unique="-"))
    assert set(sdata.images) == {"hires_GSM1", "hires_GSM10_tumour"}
    for file, own in zip(sm.io.find_samples(tmp_path / "geo").values(), (table, other), strict=True):
        assert_same(sm.read(file), own)
    for name in ("GSM1_tissue_positions.csv.gz", "GSM10_tumour_filtered_feature_bc_matrix.h5.gz"):
        (tmp_path / "geo" / name).unlink()
        with pytest.raises(sm.InputError, match=r"no tissue_positions\.csv for 'GSM1'"):
            sm.read(tmp_path / "geo")


def test_aggr_gives_a_section_for_each_library(table, tmp_path, write_visium):
    table.obs_names = [
        "".join(letters) for letters in np.random.default_rng(0).choice(list("ACGT"), (20, 16))
    ]
    both = anndata.concat([table, table[:15]], keys=["1", "2"], index_unique="-")
    write_visium(both, tmp_path)
    (tmp_path / "spatial/tissue_positions.csv").rename(tmp_path / "aggr_tissue_positions.csv")
    (tmp_path / "spatial").rename(tmp_path / "own")
    for name in ("tumour", "normal"):
        shutil.copytree(tmp_path / "own", tmp_path / "spatial" / name)
    (tmp_path / "aggregation.csv").write_text("library_id,molecule_h5\ntumour,a.h5\nnormal,b.h5\n")
    sdata = sm.read(tmp_path)
    assert_same(sdata, both)
    assert list(Tissue.of(sdata).sections) == ["tumour"] * 20 + ["normal"] * 15
    assert set(sdata.images) == {"hires_tumour", "hires_normal"}
    assert microns_per_unit(Tissue.of(sdata), "normal").microns == pytest.approx(10)
    assert list(Tissue.of(both).sections) == ["1"] * 20 + ["2"] * 15


def test_visium_hds_cells(table, tmp_path, write_visium, write_matrix):
    write_visium(table[:7], tmp_path / "outs/binned_outputs/square_008um", "tissue_positions.parquet")
    folder = tmp_path / "outs/segmented_outputs"
    table.obs_names = [f"cellid_{number:09}-1" for number in range(1, 21)]
    write_matrix(table, folder / "filtered_feature_cell_matrix.h5")
    square = np.array([[-1, -1], [0, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
    features = [
        {
            "geometry": {"type": "Polygon", "coordinates": [(square + xy).tolist()]},
            "properties": {"cell_id": at},
        }
        for at, xy in enumerate(table.obsm["spatial"], 1)
    ]
    (folder / "cell_segmentations.geojson").write_text(json.dumps({"features": features[::-1]}))
    (folder / "spatial").mkdir()
    (folder / "spatial/scalefactors_json.json").write_text('{"microns_per_pixel": 0.27}')
    for sdata in (sm.read(folder), sm.read(tmp_path, reader="visium_cells")):
        assert_same(sdata, table)
        assert sdata["table"].uns["microns_per_unit"] == 0.27
    assert sm.read(tmp_path)["table"].n_obs == 7


def test_each_merged_slide_keeps_its_scale(table, tmp_path):
    table.obs_names = [f"s_008um_{at // 5:05}_{at % 5:05}-1" for at in range(20)]
    sm.write(table, tmp_path / "a.h5ad")
    table.obsm["spatial"] *= 4
    sm.write(table, tmp_path / "b.h5ad")
    sm.write(sm.read([tmp_path / "a.h5ad", tmp_path / "b.h5ad"]), tmp_path / "both.zarr")
    tissue = Tissue.of(sm.read(tmp_path / "both.zarr"))
    assert [microns_per_unit(tissue, name).microns for name in "ab"] == pytest.approx([0.8, 0.2])
    assert microns_per_unit(tissue) is None


def test_a_xenium_alignment_is_found_by_its_content_or_named(table, tmp_path, write_matrix):
    write_matrix(table, tmp_path / "run/cell_feature_matrix.h5")
    cells = pd.DataFrame(table.obsm["spatial"], table.obs_names, ["x_centroid", "y_centroid"])
    cells.to_csv(tmp_path / "run/cells.csv", index_label="cell_id")
    (tmp_path / "run/experiment.xenium").write_text('{"pixel_size": 0.25}')
    (tmp_path / "run/matrix.csv").write_text("0,4,8\n4,0,0\n0,0,1\n")
    Image.fromarray(PIXELS).save(image := tmp_path / "stain.png")
    turned = [[0, 1, 2], [1, 0, 0], [0, 0, 1]]
    np.testing.assert_allclose(Tissue.of(sm.read(tmp_path / "run", image=image)).affine("image"), turned)
    tifffile.imwrite(tmp_path / "run/a_he_image.ome.tif", PIXELS)
    np.testing.assert_allclose(Tissue.of(sm.read(tmp_path / "run")).affine("image"), turned)
    (other := tmp_path / "run/second.csv").write_text("8;0;0\n0;8,0;0\n0;0;1\n")
    with pytest.raises(sm.InputError, match=r"'matrix\.csv', 'second\.csv'\. Give alignment"):
        sm.read(tmp_path / "run")
    named = sm.read(tmp_path / "run", image=image, alignment=other)
    np.testing.assert_allclose(Tissue.of(named).affine("image"), np.diag([2, 2, 1]))


def test_names_are_given_even_to_one_input(table, tmp_path):
    sm.write(table, tmp_path / "a.h5ad")
    sdata = sm.read([tmp_path / "a.h5ad"], names=["left"])
    assert (list(sdata.shapes), set(sdata["table"].obs["library_id"])) == (["locations_left"], {"left"})
    assert sdata.coordinate_systems == ["left"]


def test_a_geo_folder_of_text_tables(table, tmp_path):
    for number in (1, 2):
        table.to_df().T.to_csv(tmp_path / f"GSM{number}_counts.tsv.gz", sep="\t")
        places = pd.DataFrame(table.obsm["spatial"] * number, table.obs_names, ["x", "y"])
        places[::-1].to_csv(tmp_path / f"GSM{number}_coordinates.csv.gz")
    expected = anndata.concat([table, table], index_unique="-")
    expected.obsm["spatial"][20:] *= 2
    assert_same(sm.read(tmp_path), expected)


def test_sections_without_genes_are_merged(table, tmp_path):
    paths = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    for path in paths:
        sm.write(anndata.AnnData(obs=table.obs, obsm=dict(table.obsm)), path)
    assert sm.read(paths)["table"].shape == (40, 0)


def test_merscope_files_with_a_suffix(table, tmp_path):
    for name, n in {"S1R1": 20, "S1R2": 9}.items():
        table[:n].to_df().to_csv(tmp_path / f"brain_cell_by_gene_{name}.csv")
        cells = pd.DataFrame(table.obsm["spatial"][:n], table.obs_names[:n], ["center_x", "center_y"])
        cells[::-1].to_csv(tmp_path / f"brain_cell_metadata_{name}.csv")
    sdata = sm.read(tmp_path)
    assert_same(sdata, anndata.concat([table, table[:9]], index_unique="-"))
    assert list(Tissue.of(sdata).sections.categories) == ["brain_S1R1", "brain_S1R2"]
