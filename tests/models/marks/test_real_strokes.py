"""Learning from the strokes that Rahman et al. (2023) drew on the cortex."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm


def test_real_strokes_give_the_layers_of_the_cortex(shared, section):
    scores = []
    for name in ("dlpfc_151507", "dlpfc_151510", "dlpfc_151673", "dlpfc_151674"):
        data = section(name)
        obs = data.obs
        strokes = pd.read_csv(shared / "data" / "sections" / f"{name}_strokes.csv", index_col="barcode")
        under = obs["label"].astype(object).groupby(strokes["stroke"])
        obs["marks"] = under.transform(lambda layers: layers.mode()[0])
        sm.tl.learn_domains(data, "marks")
        scored = data.obs.query("label.notna() and marks.isna()")
        scores.append(adjusted_rand_score(scored["label"], scored["domain"].cat.codes))
    assert np.mean(scores) > 0.66
