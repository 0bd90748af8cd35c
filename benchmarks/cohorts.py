"""Tests between donors: their power and error rates on real cohorts, and on simulated ones.

python benchmarks/cohorts.py [diabetes] [power] [patients] [others] [carriers] [shares] [genes]
"""

import logging
import sys
from itertools import product

import anndata
import edger
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import SECTIONS, section

import spatialmodel as sm


def show(title, rows, by):
    print(f"\n{title}\n{pd.DataFrame(rows).groupby(by, sort=False).mean().round(3).to_string()}")


def diabetes(seeds=range(3), n_shuffles=60):
    data = section("imc_diabetes_types")
    stages = data.obs.groupby("donor", observed=True)["condition"].first()
    rows = []
    for seed in seeds:
        sm.tl.domains(data, 6, composition="cell_type", expression=False, section_key="section", rng=seed)
        shares = sm.get.composition(data).query("cell_type == 'beta'")
        sm.tl.abundance(data, "condition", "donor")
        tests = sm.get.abundance(data).query("condition == 'Non-diabetic' and reference == 'Long-duration'")
        islets = tests[tests["group"].isin(shares["domain"][shares["mean"] > 0.3])]
        print(islets.assign(seed=seed)[["seed", "group", "log2_fold_change", "pvalue", "padj"]].to_string())

        columns = ["donor", "domain", "cell_type"]
        summed = data.obs.groupby(columns, observed=True).size().reset_index(name="n").rename(index=str)
        rng = np.random.default_rng(seed)
        for _ in range(n_shuffles):
            shuffled = dict(zip(stages.index, rng.permutation(stages), strict=True))
            small = anndata.AnnData(obs=summed.assign(condition=summed["donor"].map(shuffled).astype(str)))
            for name, groupby, within in ("domains", "domain", None), ("types", "cell_type", "domain"):
                sm.tl.abundance(small, "condition", "donor", groupby, within=within, weights="n")
                rows.append({"test": name, **error_rates(sm.get.abundance(small))})
    show("Shuffled stages", rows, "test")


def error_rates(tests):
    tests = tests.dropna(subset="pvalue")
    return {"p < 0.05": (tests["pvalue"] < 0.05).mean(), "any call": (tests["padj"] < 0.05).any()}


def power():
    """Pseudobulk beside edgeR and limma-trend, on simulated sums and on real ones with planted changes."""
    show_power([*edger.simulated(), *edger.patients(SECTIONS)])


def show_power(cases):
    calls = edger.compared(cases)
    means = calls.groupby(["kind", "a_side"], sort=False).mean()
    for method in "own", "edger", "limma":
        means[f"{method}_false"] /= means[f"{method}_false"] + means[f"{method}_true"]
    print(f"\nTrue calls of {edger.N_CHANGED}, and the share that is false\n{means.round(3).to_string()}")


def patients():
    """Pseudobulk on every division of HER2+ patients into two equal groups, where nothing should be found."""
    show_false_calls(list(edger.divisions(SECTIONS)))


def show_false_calls(cases):
    calls = edger.compared(cases).filter(like="false").groupby(["kind", "a_side"], sort=False)
    print(f"\nDivided at random\n{calls.agg([len, np.count_nonzero, 'max']).to_string()}")


def others():
    """Both checks, on studies that no constant was chosen on."""
    show_power(list(edger.other_studies(SECTIONS)))
    show_false_calls(list(edger.other_studies(SECTIONS, planted=False)))


def carriers(seeds=range(2)):
    """The modules' status "one donor" in three studies. The last section of each is the second donor's."""
    rows = []
    studies = [edger.LIVERS, edger.BULBS, ["starmap_mpfc_BZ5", "starmap_mpfc_BZ14"]]
    for names, depth, seed in product(studies, [1, 0.2], seeds):
        data = anndata.concat({name: section(name) for name in names}, label="section", index_unique="-")
        data.obs["donor"] = np.where(data.obs["section"] == names[-1], "second", "first")
        planted = plant_modules(data, depth, np.random.default_rng(seed))
        sm.tl.modules(data, section_key="section", donor="donor", rng=seed)
        for module, status in sm.get.modules(data).set_index("module")["status"].items():
            leading = data.varm["modules_loading"][module].nlargest(15).index
            owners = [owner for owner, own in planted.items() if own.isin(leading).mean() >= 0.5]
            owner = owners[0] if owners else "not planted"
            rows.append({"depth": depth, "planted in": owner, "one donor": status == "one donor"})
    print(pd.DataFrame(rows).groupby(["depth", "planted in"]).agg(["sum", "size"]).to_string())


def plant_modules(data, depth, rng):
    """Thin three sets of genes fourfold outside a band each, and all of the second donor's to `depth`."""
    counts = sp.csr_array(data.X).toarray().astype(int)
    is_second = (data.obs["donor"] == "second").to_numpy()
    x, y = pd.DataFrame(data.obsm["spatial"]).groupby(data.obs["section"].array.codes).rank(pct=True).values.T
    bands = {"both": x < 0.3, "first": (y < 0.3) & ~is_second, "second": (x > 0.7) & is_second}
    sets = rng.choice(np.argsort(-counts.sum(axis=0))[20:140], (len(bands), 12), replace=False)
    kept = np.outer(np.where(is_second, depth, 1.0), np.ones(data.n_vars))
    for band, columns in zip(bands.values(), sets, strict=True):
        kept[np.ix_(~band, columns)] /= 4
    data.X = sp.csr_matrix(rng.binomial(counts, kept), dtype=np.float32)
    return {owner: data.var_names[columns] for owner, columns in zip(bands, sets, strict=True)}


def shares(n_runs=100):
    """Six domains whose sizes vary between donors by 0.4 in log. One of 16% may triple against the others."""
    rows = []
    for sides in (3, 3), (6, 6), (3, 12):
        condition = np.repeat(["a", "b"], sides)
        obs = pd.MultiIndex.from_product([range(sum(sides)), range(6)], names=["donor", "domain"])
        obs = obs.to_frame(index=False).assign(condition=condition.repeat(6)).rename(index=str)
        for growth in 1, 3:
            for seed in range(n_runs):
                rng = np.random.default_rng(seed)
                sizes = [16, 40, 25, 12, 5, 2] * rng.lognormal(0, 0.4, (sum(sides), 6))
                sizes[condition == "b", 0] *= growth
                totals = rng.integers(300, 5_000, sum(sides))
                counts = rng.multinomial(totals, sizes / sizes.sum(axis=1, keepdims=True))
                data = anndata.AnnData(obs=obs.assign(n=counts.ravel()))
                sm.tl.abundance(data, "condition", "donor", weights="n")
                tests = sm.get.abundance(data)
                row = {"donors": str(sides), "growth": growth, "first, padj < 0.05": tests["padj"][0] < 0.05}
                for column in "pvalue", "pvalue_share":
                    row[f"others, {column} < 0.05"] = (tests[column][1:] < 0.05).mean()
                rows.append(row)
    show("Simulated shares", rows, ["donors", "growth"])


def genes(n_genes=1_000):
    rows = []
    for n_donors, depth, fold in [(4, 2.0, 3), (4, 2.0, 10), (6, 2.0, 3), (12, 2.0, 3), (6, 0.05, 3)]:
        for seed in range(5):
            rng = np.random.default_rng(seed)
            donor = np.repeat(np.arange(n_donors), 100)
            own = rng.standard_normal((n_donors, n_genes)) * rng.lognormal(np.log(0.25), 0.4, n_genes)
            own[1::2, :50] += np.log(fold)
            counts = rng.poisson(np.exp(own[donor]) * depth * rng.lognormal(0, 1, n_genes))
            data = anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32))
            data.obs = data.obs.assign(donor=donor, condition=donor % 2, domain="all")
            sm.tl.pseudobulk(data, "condition", "donor")
            table = sm.get.markers(data, key="pseudobulk").dropna(subset="pvalue")
            true = table["gene"].astype(int) < 50
            row = {f"null, p < {level}": (table["pvalue"][~true] < level).mean() for level in (0.05, 0.001)}
            row["effects, padj < 0.05"] = (table["padj"][true] < 0.05).mean()
            rows.append({"donors": n_donors, "median count": depth, "fold": fold, **row})
    show("Simulated pseudobulk", rows, ["donors", "median count", "fold"])


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    checks = {check.__name__: check for check in (diabetes, power, patients, others, carriers, shares, genes)}
    for name in sys.argv[1:] or checks:
        checks[name]()
