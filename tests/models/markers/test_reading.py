"""scanpy's layout, gene sets and their enrichment."""

import gzip

import pytest
from scipy.stats import fisher_exact

import spatialmodel as sm
from spatialmodel.io.text.gmt import read_gmt


@pytest.fixture(scope="module")
def tested(simulate):
    data = simulate(41, fold=4, n_marked=12)
    counts = data.X.toarray()
    counts[:, 40] = 0
    data.X = counts
    sm.tl.markers(data, "stripe", size_factors="depth")
    return data


@pytest.mark.filterwarnings("ignore")  # scanpy's own deprecations.
def test_scanpy_reads_the_layout(tested):
    import scanpy as sc

    data = tested.copy()
    data.obs["stripe"] = data.obs["stripe"].astype("category")
    data.uns["rank_genes_groups"] = sm.get.rank_genes_groups(data)
    theirs, ours = sc.get.rank_genes_groups_df(data, "b"), sm.get.markers(data, "b")
    assert list(theirs["names"]) == list(ours["gene"])
    assert list(theirs["pvals_adj"]) == list(ours["padj"].fillna(1))
    plot = sc.pl.rank_genes_groups_dotplot(data, n_genes=4, dendrogram=False, return_fig=True)
    assert set(plot.var_names[:4]) == {"g0", "g3", "g6", "g9"}


def test_enrichment_is_fishers_test_on_the_tested_genes(tested):
    sets = {
        "first": ["G0", "g3", "g3", "g6", "g20", "g40", "unknown"],
        "other": ["g30", "g31", "g32"],
        "tiny": ["g0"],
    }
    found = sm.get.enrichment(tested, sets, alpha=1e-4).set_index(["group", "gene_set"])
    best = found.loc[("a", "first")]
    assert (best["overlap"], best["set_size"], best["n_hits"], best["genes"]) == (3, 4, 4, "g0, g3, g6")
    assert best["pvalue"] == pytest.approx(fisher_exact([[3, 1], [1, 35]], alternative="greater").pvalue)
    assert best["padj"] == pytest.approx(2 * best["pvalue"])
    assert len(found) == 6
    assert (found.drop(("a", "first"))["pvalue"] == 1).all()
    assert sm.get.enrichment(tested, sets, min_size=30).empty
    alone = sm.get.enrichment(tested, {"tiny": ["g0"]}, alpha=1e-4, min_size=1).iloc[0]
    assert (alone["overlap"], alone["pvalue"]) == (1, 1)
    with pytest.raises(sm.InputError, match="same kind of name"):
        sm.get.enrichment(tested, {"ids": ["ENSG00000141510"]})
    with pytest.raises(sm.InputError, match="not a list"):
        sm.get.enrichment(tested, ["g0", "g1", "g2"])


def test_enrichment_of_modules(tmp_path):
    data = sm.datasets.tissue(900, 120, n_domains=1, n_modules=1, fold_change=5)
    members = data.var_names[data.var["true_module"].notna()]
    (tmp_path / "sets.gmt").write_text(
        "\t".join(["planted", "na", *members]) + "\nrest\tna\tgene100\tgene101\tgene102"
    )
    sm.tl.modules(data, 2)
    best = sm.get.enrichment(data, tmp_path / "sets.gmt", key="modules").iloc[0]
    assert (best["group"], best["gene_set"]) == ("module_1", "planted")
    assert best["padj"] < 1e-10


CLEAN = "T cell, α\tsource\tCD3E\tNA\nB\t\tMS4A1\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        '\ufeff"T cell, α"\tsource\tCD3E \tNA\r\n\t\t\t\r\nB\t\tMS4A1\t\r\n'.encode(),
    ],
    ids=["clean", "utf-16", "gzip", "spreadsheet"],
)
def test_gmt_as_users_save_it(tmp_path, content):
    (tmp_path / "sets").write_bytes(content)
    assert read_gmt(tmp_path / "sets") == {"T cell, α": ["CD3E", "NA"], "B": ["MS4A1"]}


@pytest.mark.parametrize(
    ("content", "cause"), [("a,b,c\n", "no tab"), ("a\t\tx\na\t\ty\n", "two different sets"), ("\n", "empty")]
)
def test_bad_gmt_is_refused(tmp_path, content, cause):
    (tmp_path / "sets.gmt").write_text(content)
    with pytest.raises(sm.InputError, match=cause):
        read_gmt(tmp_path / "sets.gmt")


def test_tests_follow_renamed_groups_and_notice_other_changes(tested, caplog):
    data, before = tested[50:].copy(), sm.get.markers(tested, "a")
    data.obs["stripe"] = data.obs["stripe"].map({"a": "b", "b": "stroma", "c": "c"})
    after = sm.get.markers(data, "b")
    assert after.drop(columns="group").equals(before.drop(columns="group"))
    assert not after.attrs["stale"]
    data.obs["stripe"] = data.obs["stripe"].replace("stroma", "c")
    assert sm.get.markers(data).attrs["stale"]
    assert "has changed since" in caplog.text
