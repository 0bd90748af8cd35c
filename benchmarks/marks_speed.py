"""CPU seconds to prepare a tissue, to learn from marks and to label every location, on one thread.

python benchmarks/marks_speed.py
"""

import time

import anndata
import numpy as np
import pandas as pd
from common import section
from threadpoolctl import threadpool_limits

import spatialmodel as sm


def timed(function, *arguments, **options):
    with threadpool_limits(1):
        start = time.process_time()
        result = function(*arguments, **options)
        return result, time.process_time() - start


def million():
    """Cells in six bands, as an embedding."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 10_000, (1_000_000, 2))
    bands = ((points[:, 0] + 500 * np.sin(points[:, 1] / 900)) // 700 % 6).astype(int)
    data = anndata.AnnData(obs=pd.DataFrame({"label": bands}, np.arange(len(points)).astype(str)))
    data.obsm["spatial"] = points
    data.obsm["X_pca"] = rng.normal(size=(6, 25))[bands] / 2 + rng.normal(size=(len(points), 25))
    return data


rows = []
for name, data in {"Visium": section("dlpfc_151673"), "a million cells": million()}.items():
    model = sm.models.MarkClassifier(use_rep=None if data.n_vars else "X_pca")
    learner, preparing = timed(model.learner, sm.Tissue.of(data), n_jobs=1)
    truth = pd.factorize(data.obs["label"])[0]
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(truth >= 0))
    for n_marks in 70, 300, 3_000:
        marked = labelled[:n_marks]
        lesson, learning = timed(learner.learn, marked, truth[marked], truth.max() + 1)
        rows.append(
            (name, n_marks, preparing, learning, timed(lesson.predict)[1], timed(lesson.questions, 5)[1])
        )
print(
    pd.DataFrame(rows, columns=["tissue", "marks", "prepare", "learn", "label", "ask"]).round(2).to_string()
)
