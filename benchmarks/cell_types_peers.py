"""Runs one peer, in the peers' own environment: cell_types_peers.py PEER FOLDER.

Each folder inside FOLDER has spots.h5ad, cells.h5ad and reference.h5ad, and gets the peer's shares and times.
"""

import sys
import time
from itertools import product
from pathlib import Path

import anndata
import pandas as pd


def rctd(table, reference):
    from rctd import RCTDConfig, Reference, run_rctd

    # Its limits are meant for whole transcriptomes, and would drop most cells of a panel.
    config = RCTDConfig(UMI_min=10, counts_MIN=3, UMI_min_sigma=50)
    shared = table.var_names.intersection(reference.var_names)
    result = run_rctd(table[:, shared].copy(), Reference(reference, "cell_class", min_UMI=10), "full", config)
    return pd.DataFrame(result.weights.clip(0), table.obs_names[result.pixel_mask], result.cell_type_names)


def flashdeconv(table, reference):
    import flashdeconv

    flashdeconv.tl.deconvolve(table, reference, "cell_class")
    return table.obsm["flashdeconv"]


def tacco(table, reference):
    import tacco

    return tacco.tl.annotate(table, reference, "cell_class", verbose=0)


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    pairs = sorted(path.parent for path in Path(folder).glob("*/reference.h5ad"))
    is_warm = False
    for own, kind in product(pairs, ["spots", "cells"]):
        table, reference = (anndata.read_h5ad(own / f"{stem}.h5ad") for stem in (kind, "reference"))
        (own / f"{name}_{kind}.csv").unlink(missing_ok=True)
        if name == "rctd" and kind == "cells":  # It would take a quarter of an hour.
            continue
        if not is_warm:  # Imports and compiles.
            globals()[name](table[:60].copy(), reference.copy())
            is_warm = True
        start = time.process_time()
        shares = globals()[name](table, reference)
        seconds = time.process_time() - start
        shares = shares.div(shares.sum(axis=1), axis=0).reindex(table.obs_names)
        shares.assign(seconds=seconds).to_csv(own / f"{name}_{kind}.csv")
