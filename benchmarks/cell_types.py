"""Cell types against the authors' labels, beside rctd-py, FlashDeconv and TACCO.

python benchmarks/cell_types.py [--only SUITE ...]

rctd-py downloads a table, unless RCTD_Q_MATRICES names a copy.
"""

import argparse
import logging
import resource
import subprocess
import tempfile
import time
import venv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData, concat
from cell_types_pairs import MAIN, PAIRS, classes_of, macro_f1, pair, reference, share_scores
from common import section

import spatialmodel as sm
from spatialmodel.data.cell_markers import built_in_types, find_markers
from spatialmodel.models.cell_types.defaults import DEFAULTS

SEEDS = range(3)
PEERS = {"rctd": "rctd-py==0.4.0", "flashdeconv": "flashdeconv==0.1.6", "tacco": "tacco==0.5.0"}
#: The built-in types that each class of the sections stands for.
BUILT_IN = {
    "T": "T cells|NK",
    "B": "B cells|Plasma cells",
    "myeloid|Microglia": "Macro|Mono|.*endritic|Microglia",
    "[Ee]ndothelial": ".*ndothelial",
    "epithelial": "Epithelial|Basal|Alveolar|Club|Ciliated|Goblet",
    "fibroblast": "Fibro",
    "perivascular|mural|Pericytes": "Pericytes|Smooth",
    "[Aa]strocyte": "Astro",
    "[Ee]xcitatory": "Excitatory",
    "[Ii]nhibitory": "Inhibitory",
    "oligodendrocyte": "Oligo",
    "OD Mature": "Oligodendrocytes",
    "OD Immature": "Oligodendrocyte precursors",
    "Ependymal": "Ependymal",
}
#: The constants that were chosen by accuracy, and the other values that were tried.
TRIED = {
    "scale_step": (0.1, 1.0),
    "refinement": (0.3, 0.9),
    "background": (0.02, 0.3),
    "concentration": (1.0, 10.0),
    "reference_molecules": (300.0, 3_000.0),
    "size_power": (0.0, 1.0),
    "n_markers": (30, 150),
    "own_weight": (0.05, 0.4),
}


def typed(table: AnnData, known: AnnData | None, **options) -> tuple[AnnData, float]:
    """A copy with the results, and the CPU seconds."""
    table = table.copy()
    start = time.process_time()
    sm.tl.cell_types(table, known, None if known is None else "cell_class", n_jobs=1, **options)
    return table, time.process_time() - start


def scores(name: str, **options) -> dict:
    own = pair(name)
    spots, seconds = typed(own.spots, own.reference, **options)
    cells, cell_seconds = typed(own.cells, own.reference, **options)
    error, r = share_scores(spots.obsm["cell_types"], own.shares)
    ends = sm.get.cell_type_shares(spots).set_index(["location", "cell_type"])
    truth = own.shares.stack()
    ends = ends.reindex(truth.index)
    covered = (ends["lower"] <= truth) & (truth <= ends["upper"])
    labels, classes = cells.obs["cell_types_label"].astype(object), cells.obs["cell_class"].astype(object)
    is_sure = cells.obsm["cell_types"].max(axis=1) >= 0.9
    return {
        "error": error,
        "r": r,
        "f1": macro_f1(labels, classes),
        "covered": covered.mean(),
        "covered_if_present": covered[truth > 0].mean(),
        "sure": is_sure.mean(),
        "right_if_sure": (labels == classes)[is_sure].mean(),
        "unknown": labels.isna().mean(),
        "seconds": seconds,
        "cell_seconds": cell_seconds,
    }


def over_seeds(function, *arguments) -> dict:
    return pd.DataFrame([function(*arguments, rng=seed) for seed in SEEDS]).mean().to_dict()


def pairs(_) -> pd.DataFrame:
    scores("cortex")  # Imports and compiles.
    table = pd.DataFrame({name: over_seeds(scores, name) for name in PAIRS}).T
    table.loc["main three"], table.loc["the others"] = (
        table.loc[list(MAIN)].mean(),
        table.drop(list(MAIN)).mean(),
    )
    return table


def peers(folder: Path) -> pd.DataFrame:
    python = folder / "cell_type_peers" / "bin" / "python"
    if not python.exists():
        venv.create(python.parents[1], with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEERS.values()], check=True)
    for name in MAIN:
        (folder / "cell_types" / name).mkdir(parents=True, exist_ok=True)
        for stem in ("spots", "cells", "reference"):
            table = getattr(pair(name), stem)
            plain = AnnData(sp.csr_matrix(table.X, dtype=np.float32), table.obs.filter(["cell_class"]))
            plain.var_names = table.var_names.str.upper()
            plain.obsm = {key: table.obsm[key] for key in table.obsm if key == "spatial"}
            plain.write_h5ad(folder / "cell_types" / name / f"{stem}.h5ad")
    scores("cortex")
    rows = {("spatialmodel", name): over_seeds(scores, name) for name in MAIN}
    for peer in PEERS:
        script = Path(__file__).with_name("cell_types_peers.py")
        subprocess.run([python, script, peer, folder / "cell_types"], check=True, stdout=subprocess.DEVNULL)
        for name in MAIN:
            spots, cells = (
                folder / "cell_types" / name / f"{peer}_{kind}.csv" for kind in ("spots", "cells")
            )
            shares = pd.read_csv(spots, index_col=0)
            seconds = shares.pop("seconds").max()
            error, r = share_scores(shares, pair(name).shares)
            rows[peer, name] = {"error": error, "r": r, "seconds": seconds}
            if cells.exists():
                shares = pd.read_csv(cells, index_col=0).drop(columns="seconds")
                labels = shares.fillna(0).idxmax(axis=1).where(shares.notna().any(axis=1))
                rows[peer, name]["f1"] = macro_f1(labels, pair(name).cells.obs["cell_class"])
    table = pd.DataFrame(rows).T[["error", "r", "f1", "seconds"]]
    return pd.concat([table, pd.concat({"mean": table.groupby(level=0).mean()}).swaplevel()])


def built_in(_) -> pd.DataFrame:
    """Of every class, and of the cells of those whose type has three markers on the panel."""
    listed = {name: own.markers for name, own in built_in_types().items()}

    def score(name: str, rng: int) -> dict:
        cells, seconds = typed(pair(name).cells, None, rng=rng)
        truth = cells.obs["cell_class"].astype(str)
        names = pd.Series(list(BUILT_IN.values()), list(BUILT_IN))
        own = classes_of(pd.Series(truth.unique()), dict(zip(names, names.index + "$", strict=True)))
        labels = classes_of(cells.obs["cell_types_label"], dict(zip(truth.unique(), own, strict=True)))
        shown = pd.Series(
            [name for name, genes in find_markers(listed, cells.var_names).items() if len(genes) >= 3]
        )
        covered = [
            name for name, pattern in zip(truth.unique(), own, strict=True) if shown.str.match(pattern).any()
        ]
        is_covered = truth.isin(covered).to_numpy()
        return {
            "f1": macro_f1(labels, truth),
            "f1_if_covered": macro_f1(labels[is_covered], truth[is_covered]),
            "uncovered_classes": truth.nunique() - len(covered),
            "n_types": cells.obsm["cell_types"].shape[1],
            "seconds": seconds,
        }

    return pd.DataFrame({name: over_seeds(score, name) for name in list(PAIRS)[:-1]}).T


def removed(_) -> pd.DataFrame:
    """The share of a type's cells that is unknown when the reference lacks it."""

    def score(name: str, gone: str, rng: int) -> dict:
        own = pair(name)
        known = own.reference[own.reference.obs["cell_class"] != gone].copy()
        cells = typed(own.cells, known, rng=rng)[0]
        is_unknown = cells.obs["cell_types_label"].isna()
        is_gone = cells.obs["cell_class"] == gone
        found = {"cells": is_unknown[is_gone].mean(), "other_cells": is_unknown[~is_gone].mean()}
        if name in MAIN:
            unknown = typed(own.spots, known, rng=rng)[0].obs["cell_types_unknown"]
            found["spots"] = np.minimum(unknown, own.shares[gone]).sum() / own.shares[gone].sum()
        return found | {"n_cells": is_gone.sum()}

    rows = {
        (name, gone): over_seeds(score, name, gone) | {"kinship": likeness[gone].drop(gone).max()}
        for name, likeness in ((name, kinship(name)) for name in PAIRS)
        for gone in pair(name).shares
    }
    return pd.DataFrame(rows).T


def kinship(name: str) -> pd.DataFrame:
    """The correlations of the reference's classes, in the log fold changes of the section's genes."""
    own = pair(name)
    known = own.reference[:, own.reference.var_names.str.upper().isin(own.cells.var_names.str.upper())]
    totals = known.to_df().groupby(known.obs["cell_class"].astype(str)).sum().T
    logs = np.log1p(1e4 * totals / totals.sum())
    return logs.sub(logs.mean(axis=1), axis=0).corr()


def nuclei(_) -> pd.DataFrame:
    """The error with simulated nuclei: 80% are found, and a quarter get another of three broad classes."""

    def score(name: str, rng: int) -> dict:
        own = pair(name)
        random = np.random.default_rng(rng)
        found = random.binomial(
            np.rint(own.shares.to_numpy() * own.spots.uns["n_cells"][:, None]).astype(int), 0.8
        )
        chances = (0.625 * np.eye(3) + 0.125)[np.arange(found.shape[1]) % 3]
        classes = random.multinomial(found, chances).sum(axis=1)
        errors = {}
        for kind, counted in [
            ("none", None),
            ("counted", found.sum(axis=1, keepdims=True)),
            ("classed", classes),
        ]:
            spots = own.spots.copy()
            spots.obsm.update({} if counted is None else {"composition": counted})
            errors[kind] = share_scores(typed(spots, own.reference)[0].obsm["cell_types"], own.shares)[0]
        return errors

    return pd.DataFrame({name: over_seeds(score, name) for name in MAIN}).T


def left_out(_) -> pd.DataFrame:
    """Each pair's scores with the constants that do best, one at a time, on the other sections."""
    variants = [{}, *({name: value} for name, values in TRIED.items() for value in values)]
    found = {
        (name, number): scores(name, preset=replace(DEFAULTS, **variant))
        for name in PAIRS
        for number, variant in enumerate(variants)
    }
    table = pd.DataFrame(found).T
    merit = (table["r"] + table["f1"] - table["error"]).unstack()
    rows = {}
    for name in MAIN:
        others = merit.loc[[other for other in PAIRS if PAIRS[other][0] != PAIRS[name][0]]].mean()
        chosen = {}
        for number in others[others > others[0]].sort_values().index:
            chosen |= variants[number]
        print(name, chosen)
        rows[name] = scores(name, preset=replace(DEFAULTS, **chosen))
    table = pd.DataFrame(rows).T[["error", "r", "f1"]]
    return pd.concat([table, table.mean().to_frame("mean").T])


def tissue(_) -> pd.DataFrame:
    """Sections without true shares: the types of other organs, and where a tumour's clones lie."""
    organs = {"breast": ["her2_A1", "her2_H1", "st_breast_layer1", "xenium_idc", "xenium_breast"]}
    organs |= {"brain": ["dlpfc_151673", "dlpfc_151510", "st_mob_rep12", "slideseq_cerebellum"]}
    organs |= {"liver": ["hcc1", "st_liver_CN65_D2"], "pancreas": ["st_pdac_a"], "lung": ["cosmx_lung"]}
    rows = {}
    for organ, names in organs.items():
        foreign = [name for name, own in built_in_types().items() if own.organs and organ not in own.organs]
        for name in names:
            table, seconds = typed(section(name), None)
            shares = table.obsm["cell_types"].mean()
            rows[name] = {
                "n_types": len(shares),
                "of_other_organs": shares.filter(foreign).sum(),
                "seconds": seconds,
            }
    spots = section("st_pdac_a")
    sm.tl.cell_types(spots, reference("ref_pdac_a"), "cell_type")
    clones = spots.obsm["cell_types"].filter(like="Cancer clone").sum(axis=1)
    print("Cancer clones:", clones.groupby(spots.obs["label"], observed=True).mean().round(2).to_dict())
    return pd.DataFrame(rows).T


def patients(_) -> pd.DataFrame:
    """Sections alone and joined: three tumours with true types, and the epithelium in six arrays' cancer."""
    known = reference("ref_breast")

    def alone_and_joined(tables: dict[str, AnnData], rng: int) -> Iterator[tuple[str, str, AnnData]]:
        cohort = concat(tables, label="library_id", index_unique="-")
        together = typed(cohort, known, rng=rng)[0]
        for name in tables:
            rows = cohort.obs["library_id"] == name
            yield name, "alone", typed(cohort[rows], known, rng=rng)[0]
            yield name, "joined", together[rows]

    def score(rng: int) -> dict:
        found = {}
        own = {name: pair(name) for name in ("breast, other donor", "cosmx", "lung")}
        for name, how, spots in alone_and_joined({name: own[name].spots for name in own}, rng):
            found["error", name, how] = share_scores(spots.obsm["cell_types"], own[name].shares)[0]
        for name, how, cells in alone_and_joined({name: own[name].cells for name in own}, rng):
            found["f1", name, how] = macro_f1(cells.obs["cell_types_label"], cells.obs["cell_class"])
        arrays = {name: section(f"her2_{name}1") for name in "ABCEFH"}
        for name, how, spots in alone_and_joined(arrays, rng):
            in_cancer = spots.obs["label"].astype(str).str.contains("cancer")
            found["epithelium", name, how] = spots.obsm["cell_types"]["epithelial"][in_cancer].mean()
        return found

    return pd.DataFrame([pd.Series(score(seed)) for seed in SEEDS]).mean().unstack()


def million(_) -> pd.DataFrame:
    """The breast's cells, sixty times over. Run it alone for its memory, which includes the counts."""
    own = pair("breast")
    typed(own.cells[:500], own.reference)
    cells = AnnData(sp.vstack([sp.csr_matrix(own.cells.X, dtype=np.float32)] * 61, "csr"), var=own.cells.var)
    cells.obsm["spatial"] = np.random.default_rng(0).random((cells.n_obs, 2))
    rows = {}
    for name, known in {"reference": (own.reference, "cell_class"), "built-in": ()}.items():
        start = time.process_time()
        sm.tl.cell_types(cells, *known, n_jobs=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows[name] = {"n_cells": cells.n_obs, "seconds": time.process_time() - start, "peak_gib": peak}
    return pd.DataFrame(rows).T


SUITES = {
    suite.__name__: suite
    for suite in (million, pairs, built_in, removed, nuclei, left_out, tissue, patients, peers)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()) / "spatialmodel-benchmarks"
    )
    arguments = parser.parse_args()
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    for suite in arguments.only:
        print(f"\n{suite}\n{SUITES[suite](arguments.folder).round(3).to_string()}", flush=True)
