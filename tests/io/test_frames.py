"""Every coordinate, image and drawing has a known unit or none."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import shapely
import tifffile
from PIL import Image

import spatialmodel as sm
from spatialmodel.data.tissue import Tissue
from spatialmodel.io.images.frames import read_alignment
from spatialmodel.io.text.gmt import read_gmt
from spatialmodel.spatial.units import microns_per_unit
from spatialmodel.workflow.names import read_names

GLASS = np.full((120, 120, 3), 200, np.uint8)


def hexagons(pitch, side=12):
    row, column = np.divmod(np.arange(side**2), side)
    column = 2 * column + row % 2
    positions = np.column_stack([column / 2, row * np.sqrt(3) / 2]) * pitch
    obs = pd.DataFrame({"array_row": row, "array_col": column}, [f"s{i}" for i in range(side**2)])
    return anndata.AnnData(np.ones((side**2, 2), np.float32), obs, obsm={"spatial": positions})


def barcodes(n):
    return ["".join(letters) for letters in np.random.default_rng(0).choice(list("ACGT"), (n, 16))]


def scale_of(data):
    scale = microns_per_unit(Tissue.of(data))
    return scale and scale.microns


def draw(path, *shapes, kind="annotation"):
    """Each shape is a class and an outline, and maybe QuPath's kind of object."""
    features = [
        {
            "type": "Feature",
            "geometry": outline.__geo_interface__,
            "properties": {"objectType": next(iter(own), kind), "classification": {"name": name}},
        }
        for name, outline, *own in shapes
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def labels_of(data):
    return Tissue.of(data).table.obs["annotation"].tolist()


def test_hexagons_are_visium_only_if_something_else_says_so():
    bare = hexagons(25)
    bare.obs = pd.DataFrame({"side": np.where(np.arange(144) < 12, "edge", "rest")}, bare.obs_names)
    distance = sm.tl.distance(bare, "edge", groupby="side").estimates
    assert distance.attrs["unit"] == "coordinate units"
    assert 200 < float(distance["value"].max()) < 250
    named = bare.copy()
    named.obs_names = [f"slide1_{code}-1" for code in barcodes(144)]
    scaled = bare.copy()
    scaled.uns["spatial"] = {"a": {"scalefactors": {"spot_diameter_fullres": 25 * 0.65}}}
    array = hexagons(25)
    thinned = array[
        (array.obs["array_row"] % 2 == 0) & ((array.obs["array_col"] + array.obs["array_row"]) % 4 == 0)
    ]
    for visium in (named, scaled, array, thinned, array[np.random.default_rng(0).random(144) < 0.4]):
        assert scale_of(visium) == pytest.approx(4)


def test_a_square_array_is_not_visium_or_st_for_borrowing_their_names(table, tmp_path, write_visium):
    row, column = np.divmod(np.arange(1_600), 40)
    ids = [f"{x + 1}x{y + 1}" for x, y in zip(column, row, strict=True)]
    obs = pd.DataFrame({"array_row": row, "array_col": column}, ids)
    assert scale_of(anndata.AnnData(obs=obs, obsm={"spatial": np.column_stack([column, row]) * 25.0})) is None
    write_visium(table, tmp_path)
    positions = pd.read_csv(path := tmp_path / "spatial/tissue_positions.csv")
    positions.assign(array_col=positions["array_col"] // 2).to_csv(path, index=False)
    assert scale_of(sm.read(tmp_path)) is None


@pytest.mark.parametrize(
    ("name", "microns"),
    [("dlpfc_151507", 0.725), ("hcc1", 2.19), ("iimpact_breast", 0.344), ("st_liver_CN65_D2", 0.2785)],
)
def test_real_arrays_keep_their_scale(shared, name, microns):
    table = anndata.read_h5ad(shared / f"data/sections/{name}.h5ad", backed="r")
    assert scale_of(table) == pytest.approx(microns, rel=0.002)


@pytest.fixture
def cells():
    """A square of cells 5 µm apart, away from the origin. Its left half is tumour."""
    y, x = np.divmod(np.arange(100), 10)
    positions = np.column_stack([x, y]) * 5.0 + 10
    obs = pd.DataFrame({"truth": np.where(x < 5, "tumour", "unannotated")}, [f"c{i}-1" for i in range(100)])
    counts = sp.csr_matrix(np.ones((100, 2), np.float32))
    return anndata.AnnData(counts, obs, pd.DataFrame(index=["A", "B"]), obsm={"spatial": positions})


TUMOUR = shapely.box(7, 7, 32.5, 58)


def in_pixels(outline, size, corner=0):
    return shapely.transform(outline, lambda xy: (xy - corner) / size)


@pytest.fixture
def xenium(cells, tmp_path, write_matrix):
    write_matrix(cells, tmp_path / "run/outs/cell_feature_matrix.h5")
    places = pd.DataFrame(cells.obsm["spatial"], cells.obs_names, ["x_centroid", "y_centroid"])
    places.to_csv(tmp_path / "run/outs/cells.csv", index_label="cell_id")
    (tmp_path / "run/outs/experiment.xenium").write_text('{"pixel_size": 0.25}')
    return tmp_path / "run"


@pytest.fixture
def merscope(cells, tmp_path):
    (folder := tmp_path / "region").mkdir()
    cells.to_df().to_csv(folder / "cell_by_gene.csv", index_label="cell")
    x, y = cells.obsm["spatial"].T
    columns = {"volume": 9.5, "center_x": x, "center_y": y, "min_x": x - 2, "max_x": x + 2, "min_y": y - 2}
    pd.DataFrame(columns | {"max_y": y + 2}, cells.obs_names).to_csv(folder / "cell_metadata.csv")
    (tmp_path / "micron_to_mosaic_pixel_transform.csv").write_text(
        "2.0 0.0 -8.0\n0.0 2.0 -8.0\n0.0 0.0 1.0\n"
    )
    return folder


def test_qupath_works_in_xeniums_pixels_in_and_out(xenium, cells, tmp_path):
    drawn = draw(tmp_path / "a.geojson", ("tumour", in_pixels(TUMOUR, 0.25)))
    sm.write(sm.read(xenium), tmp_path / "stored.zarr")
    data = sm.read(tmp_path / "stored.zarr")
    sm.pp.regions(data, drawn)
    assert labels_of(data) == cells.obs["truth"].tolist()
    (path,) = sm.io.write_geojson(data, tmp_path / "out.geojson", key="annotation")
    written = shapely.geometry.shape(json.loads(path.read_text())["features"][0]["geometry"])
    assert list(shapely.contains_xy(written, *cells.obsm["spatial"].T / 0.25)) == list(
        cells.obs["truth"] == "tumour"
    )
    both = sm.read([xenium, tmp_path / "stored.zarr"], names=["a", "b"])
    sm.pp.regions(both, {"a": drawn, "b": drawn})
    assert labels_of(both) == cells.obs["truth"].tolist() * 2


def test_a_table_from_xenium_has_its_pixels_in_any_unit(cells, tmp_path):
    cells.obs[["transcript_counts", "control_codeword_counts"]] = 1
    cells.obs[["x_centroid", "y_centroid"]] = cells.obsm["spatial"]
    drawn = draw(tmp_path / "a.geojson", ("tumour", in_pixels(TUMOUR, 0.2125)))
    for _ in range(2):
        sm.pp.regions(cells, drawn)
        assert labels_of(cells) == cells.obs["truth"].tolist()
        cells.obsm["spatial"] = cells.obsm["spatial"] / 1_000


def test_other_locations_are_not_taken_for_xeniums_micrometres(shared, tmp_path):
    folder = shared / "data/vendors/xenium"
    cells = pd.read_csv(folder / "cells.csv.gz", index_col=0)
    (cells[["x_centroid", "y_centroid"]] * 4).set_axis(["x", "y"], axis=1).to_csv(tmp_path / "pixels.csv")
    assert scale_of(sm.read(folder, locations=tmp_path / "pixels.csv")) == pytest.approx(0.25)


def test_matrices_and_gene_sets_may_have_a_title(tmp_path):
    (path := tmp_path / "a.csv").write_text("My matrix;;\r\n;;\r\n0,5;0;1.200,5\r\n0;0,5;0\r\n0;0;1\r\n")
    assert read_alignment(path).tolist() == [[0.5, 0, 1_200.5], [0, 0.5, 0], [0, 0, 1]]
    path.write_text("My sets\t\t\nT\tna\tCD3E\n")
    assert read_gmt(path) == {"T": ["CD3E"]}


def test_regions_land_on_the_picture_that_they_fit(cells, tmp_path):
    cells.obsm["spatial"] += 60
    scales = {"tissue_hires_scalef": 2.0, "tissue_lowres_scalef": 0.6}
    images = {"hires": np.zeros((260, 260, 3)), "lowres": np.zeros((78, 78, 3))}
    cells.uns["spatial"] = {"a": {"images": images, "scalefactors": scales}}
    for factor in scales.values():
        sm.pp.regions(cells, draw(tmp_path / "a.geojson", ("tumour", in_pixels(TUMOUR, 1 / factor, -60))))
        assert labels_of(cells) == cells.obs["truth"].tolist()
    cells.obsm["spatial"] -= 68
    corner = draw(tmp_path / "b.geojson", ("tumour", shapely.box(2, 2, 14, 28)))
    with pytest.raises(sm.InputError, match="each of 'hires', 'lowres'"):
        sm.pp.regions(cells, corner)
    sm.pp.regions(cells, corner, image="lowres")
    assert labels_of(cells).count("tumour") == 4 * 8


def test_a_drawing_in_unknown_pixels_is_not_taken_for_the_coordinates(cells, tmp_path):
    halves = [("tumour", TUMOUR), ("stroma", shapely.box(32.5, 7, 58, 58))]
    drawn = draw(tmp_path / "a.geojson", *((name, in_pixels(outline, 0.25)) for name, outline in halves))
    with pytest.raises(sm.InputError, match="area lies on the tissue"):
        sm.pp.regions(cells, drawn)


def test_only_annotations_count_and_in_one_spelling(cells, tmp_path, caplog):
    tiles = [("tile", shapely.box(x, 7, x + 10, 58), kind) for x, kind in ((7, "tile"), (17, "tmaCore"))]
    upper, lower = shapely.box(7, 7, 32.5, 42), shapely.box(7, 42, 32.5, 58)
    sm.pp.regions(cells, draw(tmp_path / "a.geojson", ("tumour", upper), ("Tumour", lower), *tiles))
    assert labels_of(cells) == cells.obs["truth"].tolist()
    assert "'Tumour' and 'tumour' are spelt nearly alike" in caplog.text


def test_names_of_domains_are_text_in_one_spelling(tmp_path):
    (path := tmp_path / "names.csv").write_text("domain,name\n1.0,NA\n2,Stroma\n3,stroma.\n4,\n5,'=1\n")
    assert read_names(path) == {"1": "NA", "2": "Stroma", "3": "Stroma", "5": "=1"}
    path.write_text('"","domain","name"\n"1",1,NA\n"2",2,"Stroma"\n')
    assert read_names(path) == {"2": "Stroma"}


def test_an_image_on_micrometres_has_its_stated_size_or_a_question(xenium, merscope, tmp_path):
    tifffile.imwrite(stated := tmp_path / "scan.ome.tif", GLASS, metadata={"PhysicalSizeX": 0.5})
    tifffile.imwrite(small := tmp_path / "part.ome.tif", GLASS, metadata={"PhysicalSizeX": 0.25})
    Image.fromarray(GLASS).save(silent := tmp_path / "scan.png")
    for folder in (xenium, merscope):
        np.testing.assert_allclose(
            Tissue.of(sm.read(folder, image=stated)).affine("image"), np.diag([0.5, 0.5, 1])
        )
        for image, cause in ((silent, "does not state the size"), (small, "not registered")):
            with pytest.raises(sm.InputError, match=f"{cause}.*image_scale"):
                sm.read(folder, image=image)
    np.testing.assert_allclose(
        Tissue.of(sm.read(xenium, image=silent, image_scale=1)).affine("image"), np.eye(3)
    )


def test_an_image_that_contradicts_coordinates_in_pixels_is_a_question(tmp_path):
    sm.write(hexagons(10), tmp_path / "a.h5ad")
    tifffile.imwrite(tmp_path / "a.ome.tif", GLASS, metadata={"PhysicalSizeX": 10.2})
    np.testing.assert_allclose(
        Tissue.of(sm.read(tmp_path / "a.h5ad", image=tmp_path / "a.ome.tif")).affine("image"), np.eye(3)
    )
    tifffile.imwrite(tmp_path / "a.ome.tif", GLASS, metadata={"PhysicalSizeX": 20})
    with pytest.raises(sm.InputError, match=r"image_scale.*0\.5 if both"):
        sm.read(tmp_path / "a.h5ad", image=tmp_path / "a.ome.tif")


def test_merscopes_matrix_places_its_mosaic_and_drawings(merscope, cells, tmp_path):
    matrix = tmp_path / "micron_to_mosaic_pixel_transform.csv"
    Image.fromarray(GLASS).save(image := tmp_path / "mosaic_DAPI_z3.png")
    drawn = draw(tmp_path / "a.geojson", ("tumour", in_pixels(TUMOUR, 0.5, 4)))
    with pytest.raises(sm.InputError, match="micron_to_mosaic"):
        sm.pp.regions(sm.read(merscope), drawn)
    sm.write(cells, tmp_path / "cells.h5ad")
    placed = [sm.read(path, image=image, alignment=matrix) for path in (merscope, tmp_path / "cells.h5ad")]
    (merscope / "images").mkdir()
    matrix.rename(merscope / "images" / matrix.name)
    for data in (*placed, sm.read(merscope, image=image)):
        np.testing.assert_allclose(Tissue.of(data).affine("image"), [[0.5, 0, 4], [0, 0.5, 4], [0, 0, 1]])
    sm.pp.regions(data := sm.read(merscope), drawn)
    assert labels_of(data) == cells.obs["truth"].tolist()


def test_xeniums_unaligned_image_is_placed_by_its_own_matrix(xenium):
    tifffile.imwrite(xenium / "a_he_unaligned_image.ome.tif", GLASS)
    (xenium / "a_he_imagealignment.csv").write_text("0,4,8\n4,0,0\n0,0,1\n")
    (xenium / "a_if_imagealignment.csv").write_text("1,0,0\n0,1,0\n0,0,1\n")
    np.testing.assert_allclose(Tissue.of(sm.read(xenium)).affine("image"), [[0, 1, 2], [1, 0, 0], [0, 0, 1]])


def test_nuclei_are_converted_from_their_files_unit(xenium, tmp_path):
    in_json = draw(tmp_path / "cells.geojson", ("T", shapely.box(76, 116, 84, 124)), kind="detection")
    assert Tissue.of(sm.read(xenium, nuclei=in_json)).points("nuclei")[["x", "y"]].to_numpy().tolist() == [
        [20, 30]
    ]
    (in_microns := tmp_path / "cells.tsv").write_text(
        "Class\tCentroid X µm\tCentroid Y µm\nT\t80\t120\nt\t8\t4\n", "utf-8"
    )
    sm.write(hexagons(25), tmp_path / "a.h5ad")
    nuclei = Tissue.of(sm.read(tmp_path / "a.h5ad", nuclei=in_microns)).points("nuclei")
    np.testing.assert_allclose(nuclei[["x", "y"]], [[20, 30], [2, 1]])
    assert nuclei["nucleus_class"].nunique() == 1


@pytest.mark.parametrize(
    "text",
    [
        "#Selection name: tumour\n#Area (µm^2): 1300.50\nX,Y\n7,7\n32.5,7\n32.5,58\n7,58\n7,7\n",
        '#Selection names:,"tumour, tumour"\n"#Areas (µm^2): 1, 2"\nSelection,X,Y\n'
        + "".join(
            f"tumour,{x},{y}\n"
            for top in (7, 32)
            for x, y in shapely.box(7, top, 32.5, top + 25).exterior.coords
        ),
        "#Selection names: S1\nSelection,X,Y,Class,Color\n"
        + "".join(f"S1,{x},{y},tumour,#c2c2c2\n" for x, y in TUMOUR.exterior.coords),
        "#Selection name: tumour\nCell ID,Cluster,Transcripts\n"
        + "".join(f"c{i}-1,Cluster 1,5\n" for i in range(100) if i % 10 < 5),
    ],
)
def test_xenium_explorers_selections(cells, tmp_path, text):
    (path := tmp_path / "coordinates.csv").write_text(text, "utf-8")
    cells.obsm["spatial"] *= 4
    cells.uns["microns_per_unit"] = 0.25
    sm.pp.regions(cells, path)
    assert labels_of(cells) == cells.obs["truth"].tolist()


def test_loupe_has_one_file_for_an_aggr_run_in_and_out(cells, tmp_path):
    cells.obs_names = barcodes(100)
    run = anndata.concat({"1": cells, "2": cells}, index_unique="-")
    run.obs["library_id"] = np.repeat(["tumour", "normal"], 100)
    run.obs["group"] = ["NA", None, "=1", "007"] * 25 + ["007", "NA"] * 50
    (path,) = sm.io.write_loupe(run, tmp_path / "loupe.csv", key="group")
    assert pd.read_csv(path)["Barcode"].tolist() == run.obs_names[run.obs["group"].notna()].tolist()
    sm.pp.regions(run, path)
    assert labels_of(run) == run.obs["group"].fillna("unannotated").tolist()
    path.write_text(f"Barcode,Pathology\n{cells.obs_names[3]}-1,own\n{cells.obs_names[4]}-1,\n")
    sm.pp.regions(run, {"normal": path})
    assert run.obs["annotation"].value_counts().to_dict() == {"unannotated": 99, "own": 1}
    assert run.obs["annotation"].iloc[103] == "own"
    with pytest.raises(sm.InputError, match="are not the table's"):
        sm.pp.regions(hexagons(1), path)


def test_more_hexagons_than_visium_has_are_not_visium_for_their_barcodes():
    positions = hexagons(25, side=125).obsm["spatial"]
    obs = pd.DataFrame(index=barcodes(len(positions)))
    assert scale_of(anndata.AnnData(obs=obs, obsm={"spatial": positions})) is None


@pytest.mark.parametrize("ids", [np.arange(100), [f"cell{number}" for number in range(100)]])
def test_a_section_has_neither_the_unit_nor_the_ids_of_another_input(cells, tmp_path, ids):
    cells.obs_names = "other" + cells.obs_names
    sm.write(cells, tmp_path / "plain.h5ad")
    instruments = cells.copy()
    instruments.obs_names = np.arange(100, 200).astype(str)
    instruments.obs = instruments.obs.assign(cell_id=ids, transcript_counts=1, control_codeword_counts=0)
    sm.write(instruments, tmp_path / "xenium.h5ad")
    both = sm.read([tmp_path / "xenium.h5ad", tmp_path / "plain.h5ad"])
    assert microns_per_unit(Tissue.of(both), "xenium").microns == 1
    assert microns_per_unit(Tissue.of(both), "plain") is None
    files = sm.io.write_xenium_explorer(both, tmp_path / "groups.csv", key="truth")
    written = [pd.read_csv(file, dtype=str)["cell_id"].tolist() for file in files]
    assert written == [list(map(str, ids)), list(cells.obs_names)]
    drawn = {"xenium": in_pixels(TUMOUR, 0.2125), "plain": TUMOUR}
    sm.pp.regions(both, {name: draw(tmp_path / f"{name}.json", ("tumour", drawn[name])) for name in drawn})
    assert labels_of(both) == cells.obs["truth"].tolist() * 2


def test_a_drawing_that_fits_xeniums_own_image_and_the_stained_one_is_a_question(xenium, cells, tmp_path):
    tifffile.imwrite(xenium / "a_he_image.ome.tif", np.tile(GLASS, (3, 3, 1)))
    matrix = xenium / "a_he_imagealignment.csv"
    matrix.write_text("-1,0,260\n0,1,0\n0,0,1\n")
    drawn = draw(tmp_path / "a.geojson", ("tumour", in_pixels(TUMOUR, 0.25)))
    with pytest.raises(sm.InputError, match="each of 'image', 'instrument'"):
        sm.pp.regions(data := sm.read(xenium), drawn)
    sm.pp.regions(data, drawn, image="instrument")
    assert labels_of(data) == cells.obs["truth"].tolist()
    # On the same pixels it does not matter, and on much coarser ones the drawing would be tiny.
    for size in (1, 2):
        matrix.write_text(f"{size},0,0\n0,{size},0\n0,0,1\n")
        draw(drawn, ("tumour", in_pixels(TUMOUR, 0.25 * size)))
        sm.pp.regions(data := sm.read(xenium), drawn)
        assert labels_of(data) == cells.obs["truth"].tolist()


def test_our_own_outlines_come_back_without_a_question(xenium, merscope, cells, tmp_path):
    tifffile.imwrite(xenium / "a_he_image.ome.tif", np.tile(GLASS, (3, 3, 1)))
    (xenium / "a_he_imagealignment.csv").write_text("0,1,0\n1,0,0\n0,0,1\n")
    for folder, image in ((xenium, True), (xenium, "instrument"), (merscope, True)):
        data = sm.read(folder)
        data["table"].obs["truth"] = pd.Categorical(cells.obs["truth"])
        sm.pp.regions(data, *sm.io.write_geojson(data, tmp_path / "a.geojson", key="truth", image=image))
        assert labels_of(data) == cells.obs["truth"].tolist()


def test_a_stored_scale_does_not_outlive_its_coordinates(cells, tmp_path):
    cells.uns["microns_per_unit"] = 0.5
    sm.write(cells, tmp_path / "a.h5ad")
    for factor, microns in ((1, 0.5), (3, None)):
        pd.DataFrame(cells.obsm["spatial"] * factor, cells.obs_names, ["x", "y"]).to_csv(tmp_path / "xy.csv")
        assert scale_of(sm.read(tmp_path / "a.h5ad", locations=tmp_path / "xy.csv")) == microns


def test_columns_among_the_counts_or_in_obs_may_state_their_unit(cells, tmp_path):
    cells.obs[["x_um", "y_um"]] = cells.obsm.pop("spatial")
    sm.write(cells, tmp_path / "a.h5ad")
    cells.to_df().join(cells.obs[["x_um", "y_um"]]).to_csv(tmp_path / "a.csv")
    assert scale_of(sm.read(tmp_path / "a.h5ad")) == scale_of(sm.read(tmp_path / "a.csv")) == 1
