"""Sums of counts with planted changes, and what edgeR finds in them.

python benchmarks/edger.py

This needs R with edgeR, and rewrites the reference that the tests and `cohorts.py` read.
"""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import anndata
import numpy as np
import pandas as pd

import spatialmodel as sm

REFERENCE = Path(__file__).parents[1] / "tests" / "models" / "donors" / "edger.csv"
PATIENTS = ["her2_A1", "her2_B1", "her2_C1", "her2_E1", "her2_F1", "her2_H1"]
LIVERS = ["st_liver_CN65_D1", "st_liver_CN65_D2", "st_liver_CN73_C1"]
BULBS = ["st_mob_rep11", "st_mob_rep12"]
N_GENES = 3_000
N_CHANGED = 300
N_SPOTS = 200


class Case(NamedTuple):
    """Samples × genes. The first `n_changed` genes rise or fall in every second sample."""

    kind: str
    seed: int
    counts: np.ndarray
    paired: bool = False
    n_changed: int = N_CHANGED

    @property
    def name(self) -> dict:
        return {
            "kind": self.kind,
            "a_side": len(self.counts) // 2,
            "seed": self.seed,
            "total": self.counts.sum(),
        }

    @property
    def samples(self) -> pd.DataFrame:
        number = np.arange(len(self.counts))
        return pd.DataFrame({"condition": number % 2, "donor": number // 2 if self.paired else number})


def simulated(seeds=range(5)) -> Iterator[Case]:
    """Changes of 2.5-fold, among donors that differ by about 0.2 in log."""
    for kind, a_side, seed in product(["alike", "varied", "shallow", "outliers"], [2, 3, 6], seeds):
        rng = np.random.default_rng([a_side, seed])
        shape = 2 * a_side, N_GENES
        means = rng.lognormal(np.log(15 if kind == "shallow" else N_SPOTS), 1, N_GENES)
        spread = 0.2 if kind == "alike" else rng.lognormal(np.log(0.2), 0.4, N_GENES)
        noise = rng.standard_t(4, shape) * 0.8 if kind == "outliers" else rng.standard_normal(shape)
        logs = spread * noise + rng.normal(0, 0.3, (2 * a_side, 1))
        logs[1::2, :N_CHANGED] += np.log(2.5) * rng.choice([-1, 1], N_CHANGED)
        yield Case(kind, seed, rng.poisson(means * np.exp(logs)))


def patients(sections: Path, seeds=range(10)) -> Iterator[Case]:
    """Eightfold changes between patients, and twofold ones between the halves of each patient's section."""
    halves = section_sums(sections, PATIENTS, _is_left)
    halves = halves[..., halves.sum(axis=(0, 1)) >= 200]
    for a_side, seed in product([2, 3, 6], seeds):
        rng = np.random.default_rng([a_side, seed])
        chosen = halves[rng.permutation(len(PATIENTS))][..., rng.permutation(halves.shape[2])[:N_GENES]]
        if 2 * a_side <= len(PATIENTS):
            yield Case("patients", seed, _thinned(chosen[: 2 * a_side].sum(axis=1), 8, rng))
        pairs = np.vstack([rng.permutation(own) for own in chosen[:a_side]])
        yield Case("halves", seed, _thinned(pairs, 2, rng), paired=True)


def divisions(sections: Path) -> Iterator[Case]:
    """Every division of the patients into equal groups, in the cancer and in the rest. Nothing is planted."""
    sums = section_sums(sections, PATIENTS, _is_cancer)
    for a_side in 2, 3:
        groups = combinations(range(len(PATIENTS)), a_side)
        sides = [pair for pair in combinations(groups, 2) if set(pair[0]).isdisjoint(pair[1])]
        for number, (pair, region) in enumerate(product(sides, range(2))):
            yield Case("unchanged", number, sums[np.ravel(pair, "F"), region], n_changed=0)


def other_studies(sections: Path, seeds=range(10), planted: bool = True) -> Iterator[Case]:
    """Replicates on which no constant was chosen. Each is one sum, or the two halves of a section."""
    references = sections.parent / "references"
    studies = {
        "cerebellum": (_library_sums(references / "ref_cerebellum.h5ad"), 8),
        "cortex": (_library_sums(references / "ref_cortex_zeisel.h5ad"), 8),
        "liver": (section_sums(sections, LIVERS, _is_left), 2),
        "bulb": (section_sums(sections, BULBS, _is_left), 2),
    }
    for (study, (sums, fold)), a_side, seed in product(studies.items(), [2, 3, 6], seeds):
        paired = sums.shape[1] == 2
        n_replicates = a_side if paired else 2 * a_side
        if n_replicates <= len(sums):
            rng = np.random.default_rng([a_side, seed])
            genes = rng.permutation(np.flatnonzero(sums.sum(axis=(0, 1)) >= 200))[:N_GENES]
            counts = np.vstack([rng.permutation(own) for own in rng.permutation(sums)[:n_replicates]])
            if planted:
                yield Case(study, seed, _thinned(counts[:, genes], fold, rng), paired)
            else:
                yield Case(f"{study} unchanged", seed, counts[:, genes], paired, n_changed=0)


def _library_sums(path: Path) -> np.ndarray:
    """The twelve deepest libraries × 1 × genes. A cell's name begins with that of its library."""
    data = anndata.read_h5ad(path)
    sums = data.to_df().groupby(data.obs_names.str.split("_").str[0]).sum().to_numpy(np.int64)
    return sums[np.argsort(-sums.sum(axis=1))[:12], None]


def section_sums(
    sections: Path, names: list[str], divide: Callable[[anndata.AnnData], np.ndarray]
) -> np.ndarray:
    """Sections × (the spots that `divide` marks, the others) × the genes that all sections have."""
    sums = []
    for name in names:
        data = anndata.read_h5ad(sections / f"{name}.h5ad")
        marked = divide(data)
        sums.append(pd.DataFrame(np.array([marked, ~marked], float) @ data.X, columns=data.var_names))
    shared = pd.concat(sums, join="inner").sort_index(axis=1)
    return shared.to_numpy(np.int64).reshape(len(names), 2, -1)


def _is_left(data: anndata.AnnData) -> np.ndarray:
    return data.obsm["spatial"][:, 0] < np.median(data.obsm["spatial"][:, 0])


def _is_cancer(data: anndata.AnnData) -> np.ndarray:
    return data.obs["label"].astype(str).str.contains("ancer|umo").to_numpy()


def _thinned(counts: np.ndarray, fold: float, rng: np.random.Generator) -> np.ndarray:
    """Plant changes by dropping molecules on one side, which keeps the real variation between samples."""
    kept = np.ones(counts.shape)
    kept[0::2, 0:N_CHANGED:2] = 1 / fold
    kept[1::2, 1:N_CHANGED:2] = 1 / fold
    return rng.binomial(counts, kept)


def calls(case: Case, padj: np.ndarray, method: str) -> dict[str, int]:
    called = padj < 0.05
    true = called[: case.n_changed].sum()
    return {f"{method}_true": true, f"{method}_false": called.sum() - true}


def own_calls(case: Case) -> dict[str, int]:
    obs = case.samples.assign(domain="all", n=N_SPOTS).rename(index=str)
    data = anndata.AnnData(case.counts.astype(np.float32), obs)
    fit = sm.tl.pseudobulk(data, "condition", "donor", weights="n", n_jobs=1)
    return calls(case, fit.estimates["padj"].to_numpy().ravel(), "own")


def compared(cases: list[Case]) -> pd.DataFrame:
    """Each case's true and false calls, beside edgeR's in the same counts."""
    own = pd.DataFrame(case.name | own_calls(case) for case in cases)
    both = own.merge(pd.read_csv(REFERENCE), on=["kind", "a_side", "seed", "total"])
    if len(both) < len(own):
        raise ValueError("The reference was made from other counts. Run benchmarks/edger.py.")
    return both.drop(columns="total").set_index(["kind", "a_side", "seed"])


def edger_calls(cases: list[Case]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(cases):
            samples = case.samples
            baseline = pd.get_dummies(samples["donor"]) if case.paired else np.ones(len(samples))
            np.savetxt(f"{folder}/{number}.design", np.column_stack([baseline, samples["condition"]]), "%d")
            np.savetxt(f"{folder}/{number}.counts", case.counts.T, "%d")
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
        results = [np.loadtxt(f"{folder}/{number}.padj").T for number in range(len(cases))]
    return pd.DataFrame(
        case.name | calls(case, edger, "edger") | calls(case, limma, "limma")
        for case, (edger, limma) in zip(cases, results, strict=True)
    )


if __name__ == "__main__":
    from common import SECTIONS

    planted = [*simulated(), *patients(SECTIONS), *other_studies(SECTIONS)]
    unchanged = [*divisions(SECTIONS), *other_studies(SECTIONS, planted=False)]
    edger_calls(planted + unchanged).to_csv(REFERENCE, index=False)
