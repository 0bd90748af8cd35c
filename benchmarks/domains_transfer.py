"""Fits that meet other tissue and other genes: `python benchmarks/domains_transfer.py [PART ...]`."""

from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from common import ari, section
from domains_common import STUDIES, joined, main
from domains_simulation import cells

import spatialmodel as sm
from spatialmodel.models.domains import placing
from spatialmodel.models.domains.defaults import PRESETS, Defaults
from spatialmodel.models.domains.familiarity import compare

#: Sections of one tissue. The limits of familiarity were chosen on the first lists, and not on the second.
SAME = [
    ("dlpfc_151673", "dlpfc_151674"),
    ("dlpfc_151673", "dlpfc_151507"),
    ("dlpfc_151673", "dlpfc_151510"),
    ("st_mob_rep12", "st_mob_rep11"),
    ("starmap_mpfc_BZ5", "starmap_mpfc_BZ14"),
    ("merfish_hypothalamus_04", "merfish_hypothalamus_14"),
    ("baristaseq_1", "baristaseq_2"),
    ("st_liver_CN65_D1", "st_liver_CN73_C1"),
    ("her2_C1", "her2_C2"),
]
SAME_UNSEEN = [
    ("dlpfc_151674", "dlpfc_151507"),
    ("st_mob_rep11", "st_mob_rep12"),
    ("starmap_mpfc_BZ14", "starmap_mpfc_BZ5"),
    ("merfish_hypothalamus_24", "merfish_hypothalamus_14"),
    ("baristaseq_2", "baristaseq_1"),
    ("st_liver_CN65_D2", "st_liver_CN65_D1"),
    ("her2_C3", "her2_C4"),
    ("cosmx_lung", "cosmx_lung_typed"),
]
HYPOTHALAMI = [("merfish_hypothalamus_14", f"merfish_hypothalamus_{name}") for name in ("04", "24")]
PATIENTS = [("her2_H1", f"her2_{patient}1") for patient in "ABEF"] + [("xenium_idc", "her2_H1")]
PATIENTS_UNSEEN = [("her2_F1", f"her2_{patient}1") for patient in "ABCH"] + [("xenium_breast", "her2_F1")]
FOREIGN = [
    ("her2_H1", "st_pdac_a"),
    ("her2_C1", "st_pdac_a"),
    ("her2_H1", "hcc1"),
    ("st_mob_rep12", "st_liver_CN65_D1"),
    ("dlpfc_151673", "hcc1"),
    ("xenium_idc", "st_pdac_a"),
]
FOREIGN_UNSEEN = [
    ("her2_F1", "st_pdac_a"),
    ("her2_F1", "dlpfc_151674"),
    ("dlpfc_151674", "her2_E1"),
    ("st_mob_rep11", "her2_F1"),
    ("st_liver_CN65_D2", "slideseq_cerebellum"),
    ("cosmx_lung", "dlpfc_151674"),
    ("merfish_hypothalamus_24", "seqfish_embryo"),
    ("xenium_breast", "hcc1"),
]
#: A region that the fit did not see.
HIDDEN = [
    ("dlpfc_151673", "WM", "dlpfc_151673"),
    ("dlpfc_151673", "WM", "dlpfc_151674"),
    ("dlpfc_151674", "WM", "dlpfc_151673"),
    ("starmap_mpfc_BZ5", "L1", "starmap_mpfc_BZ14"),
    ("merfish_hypothalamus_04", "V3", "merfish_hypothalamus_14"),
    ("baristaseq_1", "VISp_wm", "baristaseq_2"),
]
#: The constants that decide from the genes what gets no label, and other values of each.
LIMITS = {
    "novelty": (0.18, 0.35),
    "times_typical": (1.4, 2.8),
    "core": (1.3, 2),
    "border": (0.45, 0.8),
    "plain_share": (0.05, 0.2),
    "familiar_share": (0.25, 0.6),
    "batch_effect": (0.5, 1),
    "outlier": (3, 4.5),
    "least_kinship": (0.1, 0.22),
    "cost_of_foreign": (0.15, 0.6),
}
#: The values that switch a rule off.
WITHOUT = {
    "times_typical": 0,
    "core": 1,
    "border": 1,
    "plain_share": 2,
    "smallest_share": 0,
    "fewest_tiles": 1,
    "outlier": 1e6,
    "cost_of_foreign": 0,
}
#: Known tissue without a label counts as this many times as much unknown tissue with one.
COST_OF_LOSS = 10
#: The sections that are fitted together, and other values of the constants that align them.
JOINT = {study: STUDIES[study] for study in ("mPFC", "MERFISH", "liver", "bulb", "BaristaSeq")} | {
    "DLPFC": ["dlpfc_151507", "dlpfc_151673"],
    "HER2": [f"her2_{patient}1" for patient in "ABCEFH"],
}
ALIGNMENTS = {
    "uniform": (0, 0.5),
    "clearly_better": (0.12, np.inf),
    "tail": (0.02, 0.1),
    "nearly_as_good": (0.6, 0.9),
}


@cache
def fitted(name, seed, *, without=None, known=None):
    data = section(name)
    if without:
        data = data[data.obs["label"].notna() & (data.obs["label"] != without)].copy()
    k = data.obs["label"].nunique() if "label" in data.obs else 0
    return sm.tl.domains(data, k or 6, known=known, rng=seed)


def moved(data, fit):
    sm.tl.transfer(data, fit, key_added="domain", rng=fit.settings["seed"])
    return data.obs


def show(rows, columns):
    table = pd.DataFrame(rows, columns=["case", *columns]).groupby("case", sort=False).mean()
    print(table.round(3).to_string(), table.mean().round(3).to_dict(), sep="\n", flush=True)


def unassigned(seeds):
    """The share of a section that gets no label."""
    for pairs in (SAME, SAME_UNSEEN, PATIENTS, PATIENTS_UNSEEN, FOREIGN, FOREIGN_UNSEEN):
        rows = []
        for seed in seeds:
            for source, target in pairs:
                obs = moved(section(target), fitted(source, seed))
                is_annotated = "label" in obs and obs["label"].notna().any()
                score = ari(obs["label"], obs["domain"]) if is_annotated else np.nan
                rows.append((f"{source} to {target}", obs["domain"].isna().mean(), score))
        show(rows, ["unassigned", "ARI"])


def regions(seeds):
    rows = []
    for seed in seeds:
        for source, hidden, target in HIDDEN:
            obs = moved(section(target), fitted(source, seed, without=hidden)).dropna(subset="label")
            shares = obs["domain"].isna().groupby(obs["label"] == hidden).mean()
            rows.append((f"{source} less {hidden} to {target}", shares[True], shares[False]))
    show(rows, ["of it unassigned", "of the rest"])


def calibration(obs, truth):
    right = (obs["domain"].astype(object) == truth.astype(object))[truth.notna()]
    sure = obs["domain_confidence"][truth.notna()] >= 0.9
    return right.mean(), sure.mean(), right[sure].mean()


def confidence(seeds):
    """A fit that was given one section's annotation, against that of another section."""
    rows = []
    for seed in seeds:
        for source, target in SAME[:7] + SAME_UNSEEN[:5] + HYPOTHALAMI + PATIENTS[:4]:
            obs = moved(section(target), fitted(source, seed, known="label"))
            rows.append((f"{source} to {target}", *calibration(obs, obs["label"])))
    show(rows, ["right", "at 0.9", "right at 0.9"])


def panels(seeds):
    """A section cut to a panel, against its own labels from all genes."""
    sizes = {
        "dlpfc_151673": 300,
        "her2_H1": 500,
        "st_mob_rep12": 500,
        "xenium_idc": 60,
        "starmap_mpfc_BZ5": 40,
    }
    rows = []
    for seed in seeds:
        for name, size in sizes.items():
            data = section(name)
            fit = fitted(name, seed)
            fit.annotate(data, "whole")
            order = np.random.default_rng(seed).permutation(data.var_names)
            # The genes that set the three largest domains apart.
            means = (
                data.to_df().div(data.to_df().sum(axis=1), axis=0).groupby(data.obs["whole"], observed=True)
            )
            raised = (means.mean() / means.mean().mean()).loc[["1", "2", "3"]].max() > 1.25
            for kind, genes in (("random", order), ("without markers", order[~raised[order]])):
                obs = moved(data[:, genes[:size]].copy(), fit)
                rows.append((f"{name}, {kind}", *calibration(obs, obs["whole"])))
    show(rows, ["right", "at 0.9", "right at 0.9"])


def patch(seeds):
    """300 cells among 180,000, in a kind of tissue of their own."""
    rows = []
    for seed in seeds:
        centre = np.random.default_rng(seed).uniform(20, 400, 2)

        def label_of(x, y, centre=centre):
            return np.where(np.hypot(x - centre[0], y - centre[1]) < 9.8, 4, x // 107)

        data = cells(425, label_of, seed)[:, np.r_[0:100:3, 100:126]].copy()
        in_patch = data.obs["true_domain"] == 4
        for k in (4, "auto"):
            sm.tl.domains(data, k, rng=seed)
            labels = data.obs["domain"]
            ordinary = labels[~in_patch].value_counts().loc[lambda sizes: sizes > 1_000].index
            rows.append((k, labels[in_patch].isin(ordinary).mean(), labels[~in_patch].isna().mean()))
    show(rows, ["of it in an ordinary domain", "of the rest unassigned"])


def comparison(source, hidden, target, seed):
    """A function from other limits to the shares of unknown and known tissue left unassigned."""
    with mock.patch.object(placing, "compare", wraps=compare) as spy:
        obs = moved(section(target), fitted(source, seed, without=hidden))
    data, *arguments, limits = spy.call_args.args
    is_unknown = np.full(len(data.site), (source, target) in FOREIGN + FOREIGN_UNSEEN, float)
    if hidden:
        is_unknown = (obs["label"] == hidden).astype(float).where(obs["label"].notna()).to_numpy()

    def shares(**changes):
        is_new = compare(data, *arguments, replace(limits, **changes)).is_new[data.site]
        return pd.Series(is_new).groupby(is_unknown).mean().reindex([1, 0]).to_numpy()

    return shares


def limits_left_out(seeds):
    """Choose each limit on the pairs that share no study with a pair, and score that pair."""
    pairs = SAME + SAME_UNSEEN + PATIENTS + PATIENTS_UNSEEN + FOREIGN + FOREIGN_UNSEEN
    cases = [(source, None, target) for source, target in pairs] + HIDDEN
    # A section's name starts with its study's.
    studies = [{name.removeprefix("st_").split("_")[0] for name in case[::2]} for case in cases]
    kinds = ["region" if case[1] else "section" for case in cases]
    rows = []
    for seed in seeds:
        scorers = [comparison(*case, seed) for case in cases]
        # The default comes last, so that it wins no tie.
        values = {name: [*other, getattr(Defaults().familiarity, name)] for name, other in LIMITS.items()}
        usual = [score() for score in scorers]
        # For each limit: values × cases × (unknown, known).
        tried = {
            name: np.array([*([score(**{name: value}) for score in scorers] for value in other), usual])
            for name, other in LIMITS.items()
        }
        for index, score in enumerate(scorers):
            is_apart = [not own & studies[index] for own in studies]
            others = {name: np.nanmean(shares[:, is_apart], axis=1) for name, shares in tried.items()}
            best = {name: (shares @ [-1, COST_OF_LOSS]).round(3).argmin() for name, shares in others.items()}
            results = {"the defaults": usual[index]}
            results["all at once"] = score(**{name: values[name][i] for name, i in best.items()})
            results |= {name: tried[name][i, index] for name, i in best.items()}
            results |= {f"without {name}": score(**{name: off}) for name, off in WITHOUT.items()}
            rows += [(name, kinds[index], *result) for name, result in results.items()]
    table = pd.DataFrame(rows, columns=["chosen", "kind", "unknown", "known"])
    print(table.pivot_table(index="chosen", columns="kind", sort=False).round(3).to_string())


def alignment_left_out(seeds):
    """Choose each constant of the alignment on the joint fits of all studies but one, and score that one."""

    def score(names):
        data = joined(list(map(section, names)), "outer")
        k = 6 if names == JOINT["HER2"] else data.obs["label"].nunique()
        scores = []
        for seed in seeds:
            sm.tl.domains(data, k, section_key="slide", inference="icm", rng=seed)
            scores.append(ari(data.obs["label"], data.obs["domain"]))
        return np.mean(scores)

    defaults = pd.Series({study: score(names) for study, names in JOINT.items()})
    print(f"The defaults: {defaults.mean():.3f}", flush=True)
    for name, values in ALIGNMENTS.items():
        table = defaults.to_frame(getattr(Defaults().alignment, name))
        for value in values:
            changed = Defaults(alignment=replace(Defaults().alignment, **{name: value}))
            with mock.patch.dict(PRESETS, {None: changed}):
                table[value] = [score(names) for names in JOINT.values()]
        unseen = [row[table.drop(study).mean().idxmax()] for study, row in table.iterrows()]
        print(table.round(3).T.to_string(), f"{name}, left out: {np.mean(unseen):.3f}", sep="\n", flush=True)


if __name__ == "__main__":
    main(__doc__, [unassigned, regions, confidence, panels, patch, limits_left_out, alignment_left_out])
