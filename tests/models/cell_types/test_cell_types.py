import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import spatialmodel as sm
from spatialmodel.data.cell_markers import built_in_types


def error(table, key="cell_types"):
    return 1 - np.minimum(table.obsm[key].to_numpy()[:, :4], table.obsm["truth"]).sum(axis=1).mean()


@pytest.fixture(scope="module")
def typed(world):
    spots = world.spots()
    return spots, sm.tl.cell_types(spots, world.reference(), "cell_type")


def test_shares_of_cells_are_found_despite_the_platform(typed):
    spots, _ = typed
    assert error(spots) < 0.1
    assert spots.obsm["cell_types"]["absent"].mean() < 0.005
    np.testing.assert_allclose(
        spots.obsm["cell_types"].sum(axis=1) + spots.obs["cell_types_unknown"], 1, 1e-5
    )
    assert spots.obs["cell_types_label"].cat.categories[0] == "T/NK"


def test_tables_and_maps(typed, world):
    spots, _ = typed
    types = sm.get.cell_types(spots).set_index("cell_type")
    assert list(types.index[[0, -1]]) == ["tumour", "absent"]
    assert types.loc["tumour", "label_share"] == (spots.obs["cell_types_label"] == "tumour").mean()
    assert {int(gene[4:]) // 12 for gene in types.loc["tumour", "leading_genes"].split(", ")} == {2}
    shares = sm.get.cell_type_shares(spots).query("cell_type != 'absent'")
    assert shares["location"].iloc[4] == spots.obs_names[1]
    truth = spots.obsm["truth"].ravel()
    assert ((shares["lower"] <= truth) & (truth <= shares["upper"])).mean() > 0.9
    assert (shares["upper"] - shares["lower"]).mean() < 0.4
    highest = sm.get.cell_type_shares(spots).groupby("cell_type", observed=True)["upper"]
    assert highest.min()["T/NK"] > 0.1 and highest.median()["absent"] < 0.05
    assert [ax.get_title() for ax in sm.pl.cell_types(spots, ["T/NK", "unknown"])] == ["T/NK", "unknown"]
    drawn = [*sm.pl.spatial(spots, ["T/NK", "cell_types_T/NK"]), sm.pl.cell_types(spots, "T/NK")]
    assert len({ax.collections[0].get_facecolor().tobytes() for ax in drawn}) == 1
    with pytest.raises(sm.InputError, match="'fibroblast'"):
        sm.pl.cell_types(spots, "fibroblasts")


def test_single_cells_get_probabilities_and_a_missing_type_is_unknown(world):
    cells, reference = world.cells(), world.reference()
    sm.tl.cell_types(cells, reference, "cell_type")
    assert "cell_types_precision" not in cells.obs
    assert (cells.obs["cell_types_label"].astype(object) == cells.obs["truth"]).mean() > 0.99
    sm.tl.cell_types(cells, reference[reference.obs["cell_type"] != "myeloid"], "cell_type")
    is_unknown = cells.obs["cell_types_label"].isna()
    assert (is_unknown == (cells.obs["truth"] == "myeloid")).mean() > 0.98


def test_a_well_known_type_is_unknown_though_a_relative_has_its_genes(world):
    """The reference's fibroblasts hold some vessels' RNA, and the section has no true ones."""
    cells, reference = world.cells(), world.reference()
    types = reference.obs["cell_type"]
    counts = reference.X.toarray()
    counts[types == "fibroblast"] += np.random.default_rng(0).binomial(
        counts[types == "myeloid"].astype(int), 0.1
    )
    reference = anndata.AnnData(counts, reference.obs, reference.var)[types != "myeloid"].copy()
    cells = cells[cells.obs["truth"] != "fibroblast"].copy()
    is_missing = cells.obs["truth"] == "myeloid"
    sm.tl.cell_types(cells, reference, "cell_type")
    assert (cells.obs["cell_types_label"][is_missing] == "fibroblast").mean() > 0.9

    names = "T cells", "Fibroblasts", "Epithelial cells", "Endothelial cells"
    symbols = [gene for name in names for gene in built_in_types()[name].markers[:12]]
    cells.var_names = reference.var_names = [*symbols, *cells.var_names[len(symbols) :]]
    sm.tl.cell_types(cells, reference, "cell_type")
    assert (cells.obs["cell_types_label"].isna() == is_missing).mean() > 0.98


def test_mixtures_are_recognised_without_coordinates(world):
    spots = world.spots()
    del spots.obsm["spatial"]
    spots.X = spots.X.multiply(np.arange(spots.n_obs)[:, None] != 3).tocsr()
    fit = sm.tl.cell_types(spots, world.reference(), "cell_type")
    assert "cell_types_precision" in spots.obs
    assert any("single_cells=True" in note for note in fit.settings["notes"])
    assert spots.obsm["cell_types"].isna().all(axis=1).to_numpy().nonzero()[0].tolist() == [3]


def test_marker_lists_need_no_reference(world, tmp_path):
    cells, spots = world.cells(), world.spots()
    fit = sm.tl.cell_types(cells, markers=world.markers | {"unseen": ["ALB"]})
    assert (cells.obs["cell_types_label"].astype(object) == cells.obs["truth"]).mean() > 0.98
    assert "'unseen'" in fit.settings["notes"][0]
    lines = ["\t".join([name, "", *map(str.lower, genes)]) for name, genes in world.markers.items()]
    (tmp_path / "markers.gmt").write_text("\n".join(lines))
    sm.tl.cell_types(spots, markers=tmp_path / "markers.gmt")
    assert np.diag(np.corrcoef(spots.obsm["cell_types"].T, spots.obsm["truth"].T), 4).min() > 0.85


def test_few_nuclei_rule_out_small_shares_and_classes_improve_all(typed, world):
    spots, plain = world.spots(), typed[0].obsm["cell_types"]
    spots.obs["n_nuclei"] = 2
    sm.tl.cell_types(spots, world.reference(), "cell_type")
    assert spots.obsm["cell_types"][plain < 0.05].sum().sum() < 0.5 * plain[plain < 0.05].sum().sum()
    spots.obsm["composition"] = spots.obsm["numbers"] @ np.eye(3)[[0, 1, 2, 0]]
    sm.tl.cell_types(spots, world.reference(), "cell_type")
    assert error(spots) < 0.9 * error(typed[0])
    sm.tl.cell_types(spots, world.reference(), "cell_type", use_nuclei=False)
    pd.testing.assert_frame_equal(spots.obsm["cell_types"], plain)


@pytest.mark.parametrize("kind", ["spots", "cells"])
def test_a_saved_fit_gives_a_part_the_same_shares(world, kind, tmp_path):
    table = getattr(world, kind)()
    part, panel = table[:60, ::-1].copy(), table[:60, 6:].copy()
    sm.tl.cell_types(table, world.reference(), "cell_type").save(tmp_path / "fit")
    fit = sm.Fit.load(tmp_path / "fit")
    sm.tl.transfer(part, fit)
    pd.testing.assert_frame_equal(part.obsm["cell_types"], table.obsm["cell_types"][:60], atol=1e-4)
    # The panel lacks half of the first type's markers.
    sm.tl.transfer(panel, fit)
    assert (panel.obsm["cell_types"] - part.obsm["cell_types"]).mean().abs().max() < 0.015


def test_a_backed_reference_with_ids_and_another_order_change_nothing(typed, world, tmp_path):
    reference = world.reference()[::-1, ::-1].copy()
    reference.var = pd.DataFrame({"feature_name": reference.var_names}, [f"ENSG{n:011}" for n in range(100)])
    reference.layers["counts"], reference.X = reference.X, reference.X.log1p()
    sm.write(reference, tmp_path / "reference.h5ad")
    spots = world.spots()[::-1, ::-1].copy()
    backed = anndata.read_h5ad(tmp_path / "reference.h5ad", backed="r")
    sm.tl.cell_types(spots, backed, "cell_type", reference_layer="counts")
    backed.file.close()
    np.testing.assert_allclose(spots.obsm["cell_types"][::-1], typed[0].obsm["cell_types"], atol=1e-3)
    with pytest.raises(
        sm.InputError, match=r"reference cannot be used.*normalised.*reference_layer='counts'"
    ):
        sm.tl.cell_types(spots, tmp_path / "reference.h5ad", "cell_type")


def test_a_doubtful_reference_is_named(world):
    reference = world.reference()[37:].copy()
    reference.var_names = reference.var_names.str.capitalize()
    spots = world.spots()
    notes = " ".join(sm.tl.cell_types(spots, reference, "cell_type").settings["notes"])
    assert "'T/NK' has 3" in notes
    assert "named as in mouse, and the section's as in human" in notes
    assert list(spots.obsm["cell_types"]) == world.types[1:]


def test_a_reference_cut_down_to_a_few_genes_gets_a_caution(typed, world):
    fit = sm.tl.cell_types(world.spots(30), world.reference()[:, ::6].copy(), "cell_type")
    assert "shares only 17 genes" in " ".join(fit.settings["notes"])
    assert "shares only" not in " ".join(typed[1].settings.get("notes", []))


def test_missing_labels_that_were_saved_as_text_are_no_type(world):
    reference, spots = world.reference(), world.spots(30)
    reference.obs["cell_type"] = reference.obs["cell_type"].cat.rename_categories({"absent": "nan"})
    sm.tl.cell_types(spots, reference, "cell_type")
    assert list(spots.obsm["cell_types"])[1:] == world.types[1:4]


def test_deconvolve_without_nuclei_names_the_other_way(world):
    with pytest.raises(sm.InputError, match=r"no column 'n_nuclei'.*cell_types needs no nuclei"):
        sm.pp.deconvolve(world.spots(30), 3)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda table: table[:, :5], {"labels": "cell_type"}, "shares 5 genes"),
        (lambda table: table[:43], {"labels": "cell_type"}, "two types or more"),
        (lambda table: table, {"labels": "type"}, "no column 'type'"),
        (lambda table: table, {}, "Name the reference's obs column"),
        (lambda table: table, {"labels": "cell_type", "markers": {}}, "not both"),
        (lambda table: "nowhere.h5ad", {"labels": "cell_type"}, "no such file"),
        (lambda table: None, {"labels": "cell_type"}, "none was given"),
        (lambda table: None, {"markers": ["GENE1"]}, "must map each type"),
        (lambda table: None, {"markers": {"a": "GENE1", "b": "CD3E"}}, "any marker of 'b'"),
        (lambda table: {"a": ["GENE1"]}, {}, "lists of genes as markers="),
        (lambda table: None, {}, "0 of the built-in markers"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(world, change, options, cause):
    spots = world.spots(30)
    with pytest.raises(sm.InputError, match=cause):
        sm.tl.cell_types(spots, change(world.reference()), **options)
    assert not spots.uns


def test_the_model_keeps_the_contract(world):
    sm.testing.check_model(sm.models.CellTypeModel(world.reference(), "cell_type"), world.cells(200))


def test_the_shares_serve_as_a_composition(typed):
    spots = typed[0].copy()
    spots.obs["side"] = np.where(spots.obsm["truth"][:, 2] > 0.5, "core", "rim")
    make_up = sm.get.composition(spots, key="side").set_index(["domain", "cell_type"])["mean"]
    assert make_up["core", "tumour"] > 0.6 > 0.35 > make_up["rim", "tumour"]
    assert "T/NK" in make_up["core"]
    seen = sm.profiles.Image("cell_types").extract(sm.Tissue.of(spots), sm.Runtime.create()).value
    assert seen.from_counts
    np.testing.assert_allclose(seen.counts.sum(axis=1), spots.obs["cell_types_precision"], 1e-4)


def test_donors_are_compared_overall_and_within_domains(world):
    parts = {}
    for donor in range(8):
        for side in ("core", "rim"):
            inflamed = donor >= 4 and side == "rim"
            part = world.spots(45, 10 * donor + len(side), (3 if inflamed else 0.6, 1, 1.4, 0.6))
            part.obs = part.obs.assign(donor=f"d{donor}", stage="late" if donor >= 4 else "early", side=side)
            parts[f"{donor}{side}"] = part
    cohort = anndata.concat(parts, label="library_id", index_unique="-")
    sm.tl.cell_types(cohort, world.reference(), "cell_type")
    for within, expected in [(None, [("", "T/NK")]), ("side", [("rim", "T/NK")])]:
        sm.tl.abundance(cohort, "stage", "donor", "cell_types", within=within)
        raised = sm.get.abundance(cohort).query("padj < 0.05 and log2_fold_change > 0")
        assert list(zip(raised.get("within", [""]), raised["group"], strict=True)) == expected


def test_real_cells_get_the_authors_types_from_the_built_in_markers(section):
    cells = section("xenium_breast_typed")[::4].copy()
    sm.tl.cell_types(cells)
    labels = cells.obs["cell_types_label"].astype(object)
    names = {
        "T": "T cells|NK",
        "B": "B cells|Plasma cells",
        "myeloid": "Macro|Mono|.*endritic",
        "epithelial": "Epith|Basal",
        "fibroblast": "Fibro",
        "endothelial": "Endoth",
    }
    for name, pattern in names.items():
        assert f1_score(cells.obs["cell_class"] == name, labels.str.match(pattern, na=False)) > 0.7
    assert not cells.obsm["cell_types"].columns.str.contains("neuron|Astro|Microglia|Hepato").any()


def test_real_cancer_clones_lie_in_the_cancer(section, shared):
    spots = section("st_pdac_a")
    sm.tl.cell_types(spots, shared / "data" / "references" / "ref_pdac_a.h5ad", "cell_type")
    clones = spots.obsm["cell_types"].filter(like="Cancer clone").sum(axis=1)
    by_region = clones.groupby(spots.obs["label"], observed=True).mean()
    assert by_region["Cancer"] > 0.5
    assert by_region.drop("Cancer").max() < 0.25


def test_markers_know_that_types_and_their_domains_were_fitted(typed):
    spots = typed[0].copy()
    sm.tl.domains(spots, 2, composition="cell_types", expression=False, inference="icm")
    for column in ("domain", "cell_types_label"):
        sm.tl.markers(spots, column)
        assert "fitted to these same counts" in sm.get.markers(spots).attrs["null"]


def test_a_type_named_unknown_is_drawn_beside_the_share_that_fits_none(world):
    spots, reference = world.spots(30), world.reference()
    reference.obs["cell_type"] = reference.obs["cell_type"].cat.rename_categories({"tumour": "unknown"})
    sm.tl.cell_types(spots, reference, "cell_type")
    assert [ax.get_title() for ax in sm.pl.cell_types(spots, "unknown")] == ["unknown", "fits no type"]


@pytest.mark.parametrize(
    ("name", "are_cells"), [("merfish_lung", True), ("osmfish_cortex", True), ("slideseq_cerebellum", False)]
)
def test_real_segmented_cells_get_probabilities_and_beads_shares(section, name, are_cells):
    table = section(name)
    sm.tl.cell_types(table)
    assert ("cell_types_precision" not in table.obs) == are_cells
