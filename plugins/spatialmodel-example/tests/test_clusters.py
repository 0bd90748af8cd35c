import pytest
from sklearn.metrics import adjusted_rand_score
from spatialmodel_example import PooledKMeans

import spatialmodel as sm


def test_it_keeps_the_contract_of_its_kind():
    sm.testing.check_model(PooledKMeans(3))


def test_labels_alone_get_tables_markers_renaming_and_the_report(tmp_path):
    data = sm.datasets.tissue(400, 80, n_domains=3, n_modules=0, fold_change=4, mean_count=3)
    sm.fit(data, PooledKMeans(3)).annotate(data, "domain")
    assert adjusted_rand_score(data.obs["domain"], data.obs["true_domain"]) > 0.8

    sm.tl.markers(data)
    sm.tl.rename_domains(data, {"1": "stroma"})
    domains = sm.get.domains(data).set_index("domain")
    assert domains["n_locations"].to_dict() == data.obs["domain"].value_counts().to_dict()
    assert domains["confidence"].isna().all()
    best = sm.get.leading_genes(data, 1).set_index("group").loc["stroma"]
    assert best["evidence"] == "marker" and domains.loc["stroma", "markers"].startswith(best["gene"])
    with pytest.raises(sm.InputError, match="no 'zones'"):
        sm.get.zones(data)

    verdict = sm.report.write(data, tmp_path / "report.html")
    assert verdict.findings[0].text == "3 domains, from the model “pooled_kmeans”."
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'data-domain="stroma"' in page and f'data-gene="{best["gene"]}"' in page
