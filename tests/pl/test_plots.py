import inspect
import io

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb
from scipy.spatial.distance import pdist
from skimage.color import deltaE_ciede2000, rgb2lab
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, PointsModel
from spatialdata.transformations import Affine, Scale

import spatialmodel as sm
from spatialmodel.display.colours import PALETTE
from spatialmodel.pl import _upsampled

# Machado, Oliveira and Fernandes (2009): protanopia, deuteranopia and tritanopia, on linear RGB.
DICHROMACIES = [
    [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.011820, 0.042940, 0.968881]],
    [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.303900]],
]


@pytest.fixture
def table(analysed):
    """A copy of the analysed table."""
    return analysed["table"].copy()


def rendered(ax, points):
    """The colours on the canvas at these data coordinates."""
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    x, y = ax.transData.transform(points).astype(int).T
    return pixels[y, x]


def legend(ax):
    entries = zip(ax.get_legend().get_texts(), ax.get_legend().legend_handles, strict=True)
    return {text.get_text(): to_hex(handle.get_color()) for text, handle in entries}


@pytest.mark.parametrize("vision", [np.eye(3), *DICHROMACIES])
def test_colours_differ_under_every_kind_of_vision(vision):
    linear = np.array([to_rgb(colour) for colour in PALETTE]) ** 2.2 @ np.transpose(vision)
    assert pdist(rgb2lab(linear.clip(0, 1) ** (1 / 2.2))).min() > 10


def test_the_first_colours_are_far_apart_and_no_three_in_a_row_are_dark():
    colours = rgb2lab([to_rgb(colour) for colour in PALETTE])
    for n, least in (12, 20), (20, 14):
        assert pdist(colours[:n], deltaE_ciede2000).min() > least
    assert np.lib.stride_tricks.sliding_window_view(colours[:, 0], 3).max(axis=1).min() > 50


@pytest.mark.parametrize("n", [400, 22_500])
def test_each_location_shows_its_label_with_y_down(n):
    section = sm.datasets.tissue(n, 6)
    ax = sm.pl.spatial(section, "true_domain")
    expected = np.array([to_rgb(PALETTE[code]) for code in section.obs["true_domain"].cat.codes])
    assert (np.abs(rendered(ax, section.obsm["spatial"]) - expected).max(axis=1) < 0.05).mean() > 0.96
    assert ax.yaxis_inverted() and ax.get_aspect() == 1
    assert (len(ax.images), len(ax.collections)) == ((1, 0) if n > 20_000 else (0, 1))


@pytest.mark.parametrize(
    "turn", [[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0.8, -0.6], [0.6, 0.8]], [[-1, 0], [0, 1]]]
)
@pytest.mark.parametrize(("dtype", "levels"), [(np.uint8, None), (np.uint16, [2, 2])])
def test_the_image_stays_upright_and_under_its_spots(turn, dtype, levels):
    pixels = np.full((3, 400, 640), np.iinfo(dtype).max, dtype)
    pixels[1:, :200, :320] = 0
    spots = np.stack(np.meshgrid(np.arange(20.0, 640, 40), np.arange(20.0, 400, 40)), -1).reshape(-1, 2)
    on_red = (spots < [320, 200]).all(axis=1)
    matrix = np.block([[7 * np.array(turn), np.array([[500], [-90]])], [np.array([0, 0, 1])]])
    table = anndata.AnnData(obs=pd.DataFrame({"red": on_red}, [str(i) for i in range(len(spots))]))
    table.obsm["spatial"] = spots @ matrix[:2, :2].T + matrix[:2, 2]
    moves = {"global": Affine(matrix, ("x", "y"), ("x", "y"))}
    image = Image2DModel.parse(pixels, dims=("c", "y", "x"), transformations=moves, scale_factors=levels)
    ax = sm.pl.spatial(SpatialData(images={"he": image}, tables={"table": table}), "red", alpha=0)
    drawn = ax.collections[0].get_offsets()
    assert ((rendered(ax, drawn)[:, 1] < 0.5) == on_red).all()
    assert np.allclose(drawn - drawn[0], 7 * (spots - spots[0]))


def test_domains_keep_their_colours_in_a_subset_and_take_the_users(table):
    assert legend(sm.pl.domains(table)) == dict(zip("123", PALETTE, strict=False))
    subset = table[table.obs["domain"] != "1"].copy()
    assert legend(sm.pl.domains(subset)) == {"2": PALETTE[1], "3": PALETTE[2]}
    subset.uns["domain_colors"] = ["red", "blue"]
    assert legend(sm.pl.domains(subset)) == {"2": "#ff0000", "3": "#0000ff"}


def test_colours_are_stored_for_scanpy_and_follow_every_edit(table, tmp_path):
    def stored(data):
        return dict(zip(data.obs["domain"].cat.categories, data.uns["domain_colors"], strict=True))

    assert stored(table) == legend(sm.pl.domains(table))
    table.uns["domain_colors"] = ["#ff0000", "#00ff00", "#0000ff"]
    sm.tl.rename_domains(table, {"1": "tumour", "3": "fat"})
    assert stored(table) == {"tumour": "#ff0000", "2": "#00ff00", "fat": "#0000ff"}
    sm.tl.merge_domains(table, ["tumour", "2"], "tumour")
    sm.write(table, tmp_path / "table.h5ad")
    table = anndata.read_h5ad(tmp_path / "table.h5ad")
    assert stored(table) == legend(sm.pl.domains(table)) == {"tumour": "#ff0000", "fat": "#0000ff"}
    table.obs["domain"] = table.obs["domain"].cat.remove_categories("tumour")
    assert legend(sm.pl.domains(table)) == {"fat": "#0000ff"}


def test_composition_follows_renamed_and_merged_domains(table):
    table.obs["domain"] = pd.Categorical(table.obs["domain"].map({"1": "tumour", "2": "fat", "3": "tumour"}))
    ax = sm.pl.composition(table)
    bars = zip(ax.get_xticklabels(), ax.containers, strict=True)
    drawn = {name.get_text(): to_hex(own[0].get_facecolor()) for name, own in bars}
    assert drawn == legend(sm.pl.domains(table))


def test_charts_of_twenty_types_fit_a_page_and_no_words_overlap():
    data = sm.datasets.tissue(400, 12, n_domains=8)
    data.obs["x"] = data.obsm["spatial"][:, 0]
    data.obs["kind"] = pd.qcut(-data.obs["x"], 20, [f"CD4 memory T cell {k}" for k in range(20)])
    along = sm.pl.along(data, "x", "kind", n_bins=40)
    for ax in along, sm.pl.composition(data, key="true_domain", cell_types="kind"):
        ax.figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in [*ax.get_yticklabels(), *ax.texts]]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert ax.figure.get_figheight() < 8 and ax.get_position().width > 0.5
    # Each curve keeps to its own row, and the rows are in the order of their peaks.
    assert [np.abs(line.get_ydata() - row).max() < 0.5 for row, line in enumerate(along.lines)] == [True] * 20
    assert [name.get_text() for name in along.get_yticklabels()] == list(
        data.obs["kind"].cat.categories[::-1]
    )


def scale_bar(ax):
    """Its length on the canvas in the axes' units, and its label."""
    ax.figure.draw_without_rendering()
    bar, label = ax.artists[0].get_child().get_children()
    ends = ax.transData.inverted().transform(bar.get_children()[0].get_window_extent())
    return pytest.approx(np.ptp(ends[:, 0])), label.get_text()


def test_each_section_has_a_true_scale_bar():
    parts = {name: sm.datasets.tissue(121, 6, layout="square", pitch=100) for name in "ABC"}
    data = anndata.concat(parts, label="library_id", index_unique="-")
    data.uns["microns_per_unit"] = {"A": 0.5, "B": 4.0}
    bars = [scale_bar(ax) for ax in sm.pl.spatial(data, "true_domain")]
    assert bars == [(200, "100 µm"), (250, "1 mm"), (200, "200 units")]
    assert not sm.pl.spatial(data, "true_domain", section="A", scale_bar=False).artists


def test_nuclei_take_their_scale_from_the_spots(analysed):
    sdata = SpatialData(
        points=dict(analysed.points), shapes=dict(analysed.shapes), tables={"table": analysed["table"].copy()}
    )
    sdata["table"].uns["microns_per_unit"] = 3.0
    unit = np.sqrt(np.linalg.det(sm.Tissue.of(sdata).affine("true_nuclei")))
    assert scale_bar(sm.pl.nuclei(sdata, key="true_nuclei", window=(0, 200 / unit, 0, 9))) == (
        100 / 3 / unit,
        "100 µm",
    )


def test_modules_are_titled_by_their_genes_and_measured_in_micrometres(table):
    table.uns["microns_per_unit"] = 2.5
    first = sm.get.modules(table).iloc[0]
    name, genes = sm.pl.modules(table, "module_1").get_title().replace("↓", "").split("\n")
    assert name == "module_1" and genes.replace("\\$", "$").split(", ") == first["top_genes"].split(", ")[:4]
    assert first["length_unit"] == "µm"
    assert first["length_scale"] == pytest.approx(2.5 * table.uns["modules"]["length_scale"][0])


def test_an_upsampled_module_has_the_colours_of_its_spots(analysed, monkeypatch):
    monkeypatch.setattr(_upsampled, "_source", lambda *_: "modules")
    limit = np.quantile(np.abs(analysed["table"].obsm["modules"]["module_1"]), 0.995)
    tissue, pixels = sm.Tissue.of(analysed), np.linspace(-0.01, 5, 50)
    assert _upsampled._scale(tissue, "finer", "module_1", pixels) == ("RdBu_r", (-limit, limit))
    assert _upsampled._scale(None, "finer", "module_1", pixels)[0] == "viridis"


def test_color_is_any_result_or_gene(table):
    def colours(ax):
        return ax.collections[0].get_facecolor()

    table.obsm["imputed"] = table.to_df()[["gene5"]]
    module, gene, share = sm.pl.spatial(
        table, color=["module_1", "gene5", table.obsm["composition"].columns[1]]
    )
    np.testing.assert_array_equal(colours(module), colours(sm.pl.modules(table, "module_1")))
    np.testing.assert_array_equal(colours(gene), colours(sm.pl.genes(table, "gene5")))
    assert colours(share)[:, 1].argmax() == table.obsm["composition"].iloc[:, 1].argmax()


def test_spatial_key_names_other_coordinates(table):
    table.obsm["aligned"] = table.obsm.pop("spatial")[:, ::-1] * 2
    table.uns["microns_per_unit"] = 1.0
    ax = sm.pl.domains(table, spatial_key="aligned")
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), table.obsm["aligned"])
    assert scale_bar(ax)[1].endswith("units")


def test_every_plot_is_shown_and_saved_on_request(table, tmp_path, monkeypatch):
    for name in sm.pl.__all__:
        assert {"show", "save"} <= set(inspect.signature(getattr(sm.pl, name)).parameters), name
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    monkeypatch.chdir(tmp_path)
    sm.pl.domains(table, save=tmp_path / "figures" / "map.SVG")
    assert ">domain</text>" in (tmp_path / "figures" / "map.SVG").read_text() and not shown
    sm.pl.trace(table, save=True, show=True)
    assert (tmp_path / "trace.pdf").read_bytes().startswith(b"%PDF") and shown == [True]


def test_sections_planes_and_slabs_get_a_panel_each():
    sections = {name: sm.datasets.tissue(n, 6) for name, n in (("A", 36), ("B", 64))}
    joined = anndata.concat(sections, label="slide", index_unique="-")
    axes = sm.pl.spatial(joined, "true_domain", section_key="slide")
    assert [(ax.get_title(), len(ax.collections[0].get_offsets())) for ax in axes] == [
        ("true_domain: A", 36),
        ("true_domain: B", 64),
    ]
    assert (
        sm.pl.spatial(joined, "true_domain", section_key="slide", section="B").get_title() == "true_domain: B"
    )
    axes = sm.pl.spatial(joined, "true_domain", section_key="slide", section=["B", "A"], scale_bar=False)
    assert [ax.get_title() for ax in axes] == ["true_domain: B", "true_domain: A"]
    joined.obs["core"] = pd.Categorical(np.arange(100) % 25)
    with pytest.raises(sm.InputError, match=r"75 panels are too many.*section="):
        sm.pl.genes(joined, ["gene0", "gene1", "gene2"], section_key="core", ncols=1)
    joined.obsm["spatial"] = np.column_stack([joined.obsm["spatial"], 50 * joined.obs["slide"].cat.codes])
    assert [ax.get_title() for ax in sm.pl.spatial(joined, "slide")] == ["slide: z = 0", "slide: z = 50"]
    joined.obsm["spatial"] = np.random.default_rng(0).uniform(size=(100, 3)) * [1, 1, 0.45]
    slabs = [len(ax.collections[0].get_offsets()) for ax in sm.pl.spatial(joined, "slide")]
    assert len(slabs) == 3 and sum(slabs) == 100


def test_confidence_and_zones_show_the_stored_values(table):
    table.obs["domain_confidence"] = np.where(np.arange(400) < 40, 0.75, 1)
    table.obs["domain_zone"] = np.arange(400) < 40
    colours = sm.pl.confidence(table).collections[0].get_facecolor()
    assert np.allclose(colours, plt.get_cmap("viridis_r")(2 * table.obs["domain_confidence"].to_numpy() - 1))
    dark = sm.pl.zones(table).collections[0].get_facecolor()[:, :3].max(axis=1) < 0.2
    assert (dark == table.obs["domain_zone"]).all()


@pytest.mark.parametrize("transform", [None, "scaled", "signed_log"])
def test_module_maps_are_red_where_high(table, transform):
    colours = sm.pl.modules(table, "module_1", transform=transform).collections[0].get_facecolor()
    values = sm.get.module_maps(table, transform)["module_1"].to_numpy()
    clear = np.abs(values) > 0.1
    assert ((colours[:, 0] > colours[:, 2]) == (values > 0))[clear].all()


def test_gene_maps_show_counts_and_ignore_depth_when_normalised():
    counts = np.array([[1, 9], [10, 90], [5, 5], [0, 0]])
    table = anndata.AnnData(counts, var=pd.DataFrame(index=["Mbp", "Plp1"]))
    table.obsm["spatial"] = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    scaled = sm.pl.genes(table, "MBP", cmap="gray").collections[0].get_facecolor()[:, 0]
    assert scaled[:3] == pytest.approx([0, 0, 1], abs=0.02)
    raw = sm.pl.genes(table, "Mbp", normalise=False, cmap="gray").collections[0].get_facecolor()[:, 0]
    assert raw == pytest.approx([0.1, 1, 0.5, 0], abs=0.02)


@pytest.mark.parametrize("n", [10_000, 40_000])
def test_a_sparse_gene_shows_where_it_is(n):
    random = np.random.default_rng(0)
    points = random.uniform(size=(n, 2))
    counts = np.column_stack(
        [(points[:, 0] < 0.3) & (random.uniform(size=n) < 0.05), 1 + random.poisson(30, n)]
    )
    table = anndata.AnnData(counts, var=pd.DataFrame(index=["Pcp4", "rest"]), obsm={"spatial": points})
    probes = random.uniform(0.05, 0.95, size=(4_000, 2))
    is_dark = rendered(sm.pl.genes(table, "Pcp4"), probes).mean(axis=1) < 0.7
    assert is_dark[probes[:, 0] < 0.3].mean() > 0.07 and not is_dark[probes[:, 0] > 0.35].any()


def test_charts_show_the_tables_numbers(analysed):
    shares, ax = sm.get.composition(analysed), sm.pl.composition(analysed)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(shares["mean"].tolist())
    ends = np.concatenate([lines.get_segments() for lines in ax.collections])[:, :, 0]
    assert np.allclose(ends - [[bar.get_x()] for bar in ax.patches], shares[["lower", "upper"]])

    tried = sm.get.domain_candidates(analysed).sort_values("n_domains")
    for ax, column in zip(sm.pl.candidates(analysed), ["score", "icl", "stability"], strict=True):
        assert np.allclose(ax.lines[0].get_xydata(), tried[["n_domains", column]])
        assert list(ax.lines[1].get_xdata()) == [3]

    members, ax = (
        sm.get.module_genes(analysed, "module_1")[:5],
        sm.pl.loadings(analysed, "module_1", n_genes=5),
    )
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(members["loading"].tolist())
    top, ax = sm.get.markers(analysed, "2")[:4], sm.pl.markers(analysed, "2", n_genes=4)
    assert np.allclose(ax.collections[1].get_offsets()[:, 0], top["log2_fold_change"])

    assert [len(line.get_xdata()) for line in sm.pl.trace(analysed).lines] == [60, 60]
    (elbo,) = sm.pl.trace(analysed, key="modules").lines
    assert np.allclose(elbo.get_ydata(), analysed["table"].uns["modules"]["elbo"])


def test_names_are_not_read_as_formulas(table):
    table.obs["kind"] = np.where(np.arange(400) % 2, r"$\frac$", "_other")
    ax = sm.pl.spatial(table, "kind")
    assert len(legend(ax)) == 2
    for axes in (ax, sm.pl.genes(table, r"$\frac$"), sm.pl.markers(table, n_genes=20)[0]):
        axes.figure.savefig(io.BytesIO(), format="svg")


def test_nuclei_need_no_table_and_zoom_to_a_window():
    pixels = np.full((3, 50, 50), 255, np.uint8)
    pixels[:, 10:20, 30:40] = 0
    frame = pd.DataFrame(
        {"x": [70.0, 10, 90], "y": [30.0, 80, 90], "nucleus_class": ["T/NK", "tumour", None]}
    )
    image = Image2DModel.parse(
        pixels, dims=("c", "y", "x"), transformations={"global": Scale([2, 2], ("x", "y"))}
    )
    sdata = SpatialData(images={"he": image}, points={"nuclei": PointsModel.parse(frame)})
    ax = sm.pl.nuclei(sdata, window=(50, 90, 10, 50))
    assert ax.collections[0].get_offsets().tolist() == [[70, 30]]
    assert list(legend(ax)) == ["T/NK", "tumour"]
    assert rendered(ax, [[65, 25], [55, 15]])[:, 0] == pytest.approx([0, 1], abs=0.05)


def test_given_axes_are_used_and_the_data_is_left_alone(table):
    before, (_, axes) = set(table.uns), plt.subplots(1, 2)
    assert sm.pl.domains(table, ax=axes[1]) is axes[1]
    assert list(sm.pl.genes(table, ["gene5", "gene6"], ax=axes)) == list(axes)
    assert len(plt.get_fignums()) == 1 and set(table.uns) == before


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda data: sm.pl.genes(data, "gene100"), "nearest are 'gene10'"),
        (lambda data: sm.pl.modules(data, "module_9"), "There are 'module_1'"),
        (lambda data: sm.pl.domains(data, image="dapi"), "No image called 'dapi'"),
        (lambda data: sm.pl.domains(data, section="B"), "section must be one of"),
        (lambda data: sm.pl.confidence(data, key="modules"), "no 'confidence'"),
        (lambda data: sm.pl.trace(data, key="other"), "no results called 'other'"),
        (lambda data: sm.pl.domains(data, ncols=0), "ncols"),
        (lambda data: sm.pl.spatial(data, "module1"), "nearest are 'module_1'"),
        (lambda data: sm.pl.domains(data, spatial_key="umap"), "spatial_key must be"),
        (lambda data: sm.pl.domains(data, save="figure.docx"), "such as .pdf"),
        (lambda data: sm.pl.nuclei(data), "'true_nuclei'"),
        (lambda data: sm.pl.candidates(data, ax=object()), "3 panels"),
    ],
)
def test_mistakes_are_named_before_a_figure_is_made(analysed, plot, message):
    with pytest.raises(sm.InputError, match=message):
        plot(analysed)
    assert not plt.get_fignums()
