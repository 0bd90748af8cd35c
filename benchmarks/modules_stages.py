"""Take out each stage and rule of the module fit: python benchmarks/modules_stages.py [--seeds N] [NAME ...].

A line gives the change in the mean AUROC over seven studies, and its range when any one is left out. It also
gives their number of modules, and the simulations that are no longer recovered.
"""

import argparse
import logging
import time
from dataclasses import replace
from functools import partial

import anndata
import numpy as np
import pandas as pd
from common import section
from modules_accuracy import best_auroc

import spatialmodel as sm
from spatialmodel.models.modules import ModuleDefaults

STUDIES = [
    *("st_mob_rep12", "st_pdac_a", "her2_H1", "dlpfc_151507"),
    *("starmap_mpfc_BZ5", "baristaseq_1", "osmfish_cortex"),
]
NEVER = 1e9
#: Each stage or rule, and the constants that switch it off.
WITHOUT = {
    "spatial genes first": {"clearly_spatial": NEVER},
    "cap on residuals": {"squared_cap": (NEVER, 0)},
    "pooled start": {"start": {"unpooled": NEVER}},
    "varimax": {"start": {"varimax_rounds": 0}},
    "sparsest basis": {"start": {"sparsity_rounds": 0}},
    "scree plot": {"start": {"clear": 0}},
    "spare factors": {"spare_factors": 0},
    "prior on noise": {"noise_prior_locations": 0},
    "nugget": {"nugget": False},
    "later length scales": {"process": {"refits": (0,)}},
    "all moves": {"most_refits": 0},
    "second restart": {"splitting_moves": 1},
    "moves after the restarts": {"most_refits": 2},
    "split of two ends": {"own_end": 1},
    "join of a minor end": {"minor_end": 0},
    "predictable maps": {"unexplained": 0},
    "variants": {"redundancy": {"head": 0}},
}


def tiles(n_tiles: int, rng: int) -> anndata.AnnData:
    """Bands that divide the tissue between them, each with twelve genes of its own."""
    data = sm.datasets.planted_modules(900, 120, n_modules=0)
    tile = np.argsort(np.argsort(data.obsm["spatial"][:, 0], kind="stable")) * n_tiles // data.n_obs
    data.obsm["true_modules"] = np.eye(n_tiles)[tile]
    data.varm["true_modules"] = np.arange(data.n_vars)[:, None] // 12 == np.arange(n_tiles)
    fold = 1 + 2 * data.obsm["true_modules"] @ data.varm["true_modules"].T
    data.X = np.random.default_rng(rng).poisson(2 * fold)
    return data


SIMULATIONS = {
    "planted": partial(sm.datasets.planted_modules, 1_600, 400),
    "strong": partial(sm.datasets.planted_modules, 3_600, 300, length_scale=6, fold_change=4),
    "scenario 4": partial(sm.datasets.module_scenario, 4),
    "two tiles": partial(tiles, 2),
    "five tiles": partial(tiles, 5),
}


def changed(defaults, changes: dict):
    parts = {
        name: changed(getattr(defaults, name), value) if isinstance(value, dict) else value
        for name, value in changes.items()
    }
    return replace(defaults, **parts)


def is_recovered(data: anndata.AnnData) -> bool:
    if data.obsm["modules"].shape[1] != data.obsm["true_modules"].shape[1]:
        return False
    scores = sm.datasets.score_modules(data)
    return scores["auroc"].min() > 0.98 and scores["power"].min() >= 0.9 and scores["fdr"].max() <= 0.15


def on_studies(preset: ModuleDefaults, seeds: range) -> pd.DataFrame:
    rows = []
    for name in STUDIES:
        data = section(name)
        for seed in seeds:
            start = time.process_time()
            n_modules = sm.tl.modules(data, preset=preset, rng=seed, n_jobs=1).estimates.sizes["module"]
            seconds = time.process_time() - start
            rows.append({"study": name, "auroc": best_auroc(data), "modules": n_modules, "seconds": seconds})
    return pd.DataFrame(rows).groupby("study", sort=False).mean()


def lost_simulations(preset: ModuleDefaults, seeds: range) -> list[str]:
    lost = []
    for name, simulate in SIMULATIONS.items():
        for seed in seeds:
            data = simulate(rng=seed)
            sm.tl.modules(data, preset=preset, rng=seed, n_jobs=1)
            lost += [] if is_recovered(data) else [name]
    return lost


def show(name: str, table: pd.DataFrame, whole: pd.DataFrame, lost: list[str]) -> None:
    change = table["auroc"] - whole["auroc"]
    left_out = (change.sum() - change) / (len(change) - 1)
    print(
        f"{name:<26} {change.mean():+.3f} ({left_out.min():+.3f} to {left_out.max():+.3f})",
        f"{table['modules'].sum():4.0f} modules {table['seconds'].sum():5.1f} s",
        ", ".join(lost),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(WITHOUT))
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    seeds = range(arguments.seeds)
    lost = lost_simulations(ModuleDefaults(), seeds)
    whole = on_studies(ModuleDefaults(), seeds)
    print(whole.round(3))
    show("nothing", whole, whole, lost)
    for name in arguments.names or WITHOUT:
        preset = changed(ModuleDefaults(), WITHOUT[name])
        show(name, on_studies(preset, seeds), whole, lost_simulations(preset, seeds))
