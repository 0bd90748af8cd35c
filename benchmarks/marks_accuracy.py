"""Domains from marks against annotations, which also give the answers. Scores leave out the marked locations.

python benchmarks/marks_accuracy.py [parts] [--seeds N]
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from common import SECTIONS, ari, section
from domains_common import joined, load, main

import spatialmodel as sm

STUDY = {
    "dlpfc_151673": "DLPFC",
    "her2_A1": "HER2",
    "her2_F1": "HER2",
    "her2_H1": "HER2",
    "iimpact_breast": "breast",
    "st_pdac_a": "PDAC",
    "st_mob_rep12": "bulb",
    "merfish_hypothalamus_04": "MERFISH",
    "osmfish_cortex": "osmFISH",
    "starmap_mpfc_BZ5": "mPFC",
    "baristaseq_1": "BaristaSeq",
    "xenium_idc": "Xenium",
}
#: No constant was compared with clicks on these sections.
UNSEEN = [
    "seqfish_embryo",
    "merfish_hypothalamus_14",
    "merfish_hypothalamus_24",
    "st_liver_CN65_D2",
]
HER2 = [f"her2_{patient}1" for patient in "ABCEFH"]
FEW = STUDY | dict.fromkeys(HER2, "HER2")
CARRIED = [
    (["dlpfc_151673"], "dlpfc_151674"),
    (["dlpfc_151673"], "dlpfc_151507"),
    (["merfish_hypothalamus_04", "merfish_hypothalamus_24"], "merfish_hypothalamus_14"),
    (["starmap_mpfc_BZ5"], "starmap_mpfc_BZ14"),
    (["baristaseq_1"], "baristaseq_2"),
    (["st_mob_rep12"], "st_mob_rep11"),
    *(([other for other in HER2 if other != name], name) for name in HER2),
]
#: Constants that are chosen again with each study left out.
VARIANTS = [
    {},
    {"expression_power": 0.25},
    {"expression_power": 1.0},
    {"abundant_weight": 0.1},
    {"share_power": 0.0},
    {"weight_spread": 0.6},
    {"weight_spread": 2.0},
    {"wide_weight": 0.15},
    {"noise": 0.15},
    {"insistence": 0.0},
]


@cache
def prepared(name):
    """A learner, and each location's annotated class or -1."""
    data = joined([section(own) for own in HER2]) if name == "cohort" else load(name)
    tissue = sm.Tissue.of(data, section_key="slide" if name == "cohort" else None)
    learner = sm.models.MarkClassifier(use_rep=None if data.n_vars else "X_pca").learner(tissue, n_jobs=1)
    return learner, pd.factorize(data.obs["label"].where(learner.usable), sort=True)[0]


def drawn(truth, n, rng):
    """So many locations of each region, or a third of it if that is fewer."""
    regions = (np.flatnonzero(truth == code) for code in range(truth.max() + 1))
    return np.concatenate([rng.choice(own, max(1, min(n, len(own) // 3)), replace=False) for own in regions])


def calibration(right, confidence):
    sure = confidence >= 0.9
    return {
        "right": right.mean(),
        "estimated": np.nanmean(confidence),
        "at 0.9": sure.mean(),
        "right at 0.9": right[sure].mean() if sure.any() else np.nan,
    }


def scored(learner, truth, rows, answers):
    lesson = learner.learn(rows, answers, truth.max() + 1)
    scoring = np.setdiff1d(np.flatnonzero(truth >= 0), rows)
    probability = lesson.predict(scoring)
    labels = probability.argmax(axis=1)
    wrong = rows[answers != truth[rows]]
    scores = {"marks": len(rows), "ARI": ari(pd.Series(truth[scoring]), labels)}
    scores |= calibration(labels == truth[scoring], probability.max(axis=1))
    scores["no estimate"] = np.isnan(lesson.accuracy)
    found = np.isin(lesson.doubted.rows, wrong)
    return scores | {"wrong marks": len(wrong), "doubted": len(found), "both": found.sum()}


def at_random(learner, truth, seed, n=10):
    rows = drawn(truth, n, np.random.default_rng(seed))
    return scored(learner, truth, rows, truth[rows])


def by_asking(learner, truth, seed, careless=0.0, total=None):
    """Three marks a region, and then rounds of as many questions as there are regions."""
    rng = np.random.default_rng(seed)
    k = truth.max() + 1
    total = total or len(drawn(truth, 10, rng))
    rows = drawn(truth, 3, rng)
    answers = np.where(rng.random(len(truth)) < careless, rng.integers(k, size=len(truth)), truth)
    answers[rows] = truth[rows]
    while len(rows) < total:
        lesson = learner.learn(rows, answers[rows], k)
        rows = np.r_[rows, lesson.questions(min(k, total - len(rows)), np.flatnonzero(truth < 0))]
    return scored(learner, truth, rows, answers[rows])


def show(rows):
    table = pd.DataFrame(rows).groupby("case", sort=False).mean()
    table["error"] = (table["estimated"] - table["right"]).abs()
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), flush=True)


def over(names, seeds, protocol, **options):
    show([{"case": name} | protocol(*prepared(name), seed, **options) for name in names for seed in seeds])


def random(seeds):
    over(STUDY, seeds, at_random)


def few(seeds):
    """One and three marks a region. `estimated` is the mean confidence, also where it is withheld."""
    for n in 1, 3:
        over(FEW, seeds, at_random, n=n)


def settling(seeds):
    """Each study under the allowance for few marks that is best on the others."""
    allowances = [(0, 1), *product((0.2, 0.3, 0.4, 0.5, 0.7), (7, 9, 11, 15))]
    rows = []
    for name, n, seed in product(FEW, (3, 5, 10), seeds):
        learner, truth = prepared(name)
        marked = drawn(truth, n, np.random.default_rng(seed))
        scoring = np.setdiff1d(np.flatnonzero(truth >= 0), marked)[:: 1 + len(truth) // 1000]
        lesson = learner.learn(marked, truth[marked], truth.max() + 1)
        for missed, clicks in allowances:
            defaults = replace(learner.defaults, missed=missed, settling_clicks=clicks)
            probability = replace(lesson, learner=replace(learner, defaults=defaults)).predict(scoring)
            error = probability.max(axis=1).mean() - (probability.argmax(axis=1) == truth[scoring]).mean()
            rows.append((FEW[name], name, n, f"{missed}, {clicks}", error))
    table = pd.DataFrame(rows, columns=["study", "case", "n", "allowance", "error"])
    errors = table.pivot_table("error", ["study", "case", "n"], "allowance")
    best = {study: (errors.drop(study) ** 2).mean().idxmin() for study in errors.index.unique("study")}
    errors["left out"] = [own[best[study]] for (study, _, _), own in errors.iterrows()]
    print(best, errors.abs().groupby("n").mean().T.round(3).to_string(), sep="\n")


def asked(seeds):
    over(STUDY, seeds, by_asking)


def careless(seeds):
    over(STUDY, seeds, by_asking, careless=0.1)


def cohort(seeds):
    over(["cohort"], seeds, by_asking, total=200)


def unseen(seeds):
    over(UNSEEN, seeds, at_random)
    over(UNSEEN, seeds, by_asking)


def strokes(seeds):
    """The strokes that Rahman et al. (2023) drew. Each names the layer that it mostly lies in."""
    rows = []
    for name in (f"dlpfc_{number}" for number in (151507, 151510, 151673, 151674)):
        learner, truth = prepared(name)
        marks = pd.read_csv(SECTIONS / f"{name}_strokes.csv")
        barcodes = section(name).obs_names
        marks = marks[marks["barcode"].isin(barcodes)].reset_index()
        marked = barcodes.get_indexer(marks["barcode"])
        layers = pd.Series(truth[marked]).groupby(marks["stroke"]).transform(lambda own: own.mode()[0])
        rows.append({"case": name} | scored(learner, truth, marked, layers.to_numpy()))
    show(rows)


def carried(seeds):
    rows = []
    for sources, target in CARRIED:
        fit = sm.tl.learn_domains(joined([section(name) for name in sources]), "label", section_key="slide")
        data = section(target)
        sm.tl.transfer(data, fit)
        obs = data.obs.dropna(subset="label")
        right = obs["domain"].astype(object) == obs["label"].astype(object)
        row = {"case": "HER2" if target in HER2 else target, "ARI": ari(obs["label"], obs["domain"])}
        row |= calibration(right, obs["domain_confidence"])
        rows.append(row | {"unassigned": obs["domain"].isna().mean()})
    show(rows)


def unmarked(seeds):
    """With one region left unmarked: whether the first question, or one of five, lies in it."""
    rows = []
    for name in STUDY:
        learner, truth = prepared(name)
        for seed in seeds:
            marked = drawn(truth, 10, np.random.default_rng(seed))
            for code in range(truth.max() + 1):
                others = marked[truth[marked] != code]
                lesson = learner.learn(others, truth[others], truth.max() + 1)
                found = truth[lesson.questions(5, np.flatnonzero(truth < 0))] == code
                rows.append({"case": name, "first": found[0], "of five": found.any()})
    print(pd.DataFrame(rows).groupby("case").mean().mean().round(2).to_string())


def left_out(seeds):
    """Each study under the constants that are best on the others, with marks at random."""
    scores = pd.DataFrame(index=list(STUDY), columns=list(map(str, VARIANTS)), dtype=float)
    for name in STUDY:
        learner, truth = prepared(name)
        for variant in VARIANTS:
            other = replace(learner, defaults=replace(learner.defaults, **variant))
            scores.loc[name, str(variant)] = np.mean([at_random(other, truth, seed)["ARI"] for seed in seeds])
    studies = pd.Series(STUDY)
    chosen = [scores.loc[name, scores[studies != study].mean().idxmax()] for name, study in STUDY.items()]
    print(
        scores.mean().round(3).to_string(), f"chosen with the study left out: {np.mean(chosen):.3f}", sep="\n"
    )


if __name__ == "__main__":
    main(
        __doc__,
        [random, few, asked, careless, cohort, unseen, strokes, carried, unmarked, left_out, settling],
    )
