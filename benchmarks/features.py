"""Every job on counts, through Python and the command, in CPU time over that of the table's sparse PCA."""

import logging
import sys
import tempfile
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from atlas import COMMAND, measured
from common import section
from everyday import cpu_seconds
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import spatialmodel as sm

TABLES = {
    "Liver cancer": partial(section, "hcc1"),
    "Xenium breast": partial(section, "xenium_breast"),
    "Simulated": partial(sm.datasets.tissue, 300_000, 400, n_domains=9, layout="irregular", mean_count=0.3),
}
TABLES_AND_PLOTS = (
    *("locations", "markers", "names", "domains", "zones", "domain_pieces", "domain_shapes"),
    *("domain_contacts", "domain_tree", "confidence", "modules", "module_domains", "leading_genes"),
    *("loadings", "cell_types", "axis", "order", "distance", "trends", "trend_heatmap", "signature"),
)


def jobs(data, folder):
    """In an order in which each finds the results that it needs."""
    fits = {}
    yield "PCA", partial(PCA(30, svd_solver="arpack", random_state=0).fit_transform, data.X)
    yield "tl.domains", lambda: fits.update(domains=sm.tl.domains(data))
    yield "tl.markers", partial(sm.tl.markers, data)
    yield "tl.modules", lambda: fits.update(modules=sm.tl.modules(data))
    yield "tl.cell_types", partial(sm.tl.cell_types, data, data[::20], "domain")
    for name, fit in fits.items():
        yield f"tl.transfer, {name}", partial(sm.tl.transfer, data.copy(), fit)
    marked = data.copy()
    marked.obs["marks"] = data.obs["domain"].where(np.arange(data.n_obs) % (data.n_obs // 100) == 0)
    yield "tl.learn_domains", partial(sm.tl.learn_domains, marked, "marks")
    yield "tl.axis", partial(sm.tl.axis, data)
    yield "tl.distance", partial(sm.tl.distance, data, "1")
    yield "tl.trends", partial(sm.tl.trends, data, "distance")
    yield "tl.signature", partial(sm.tl.signature, data, data.var_names[:15])
    yield "tl.merge_domains", partial(sm.tl.merge_domains, data.copy(), ["1", "2"])
    for name in TABLES_AND_PLOTS:
        if name in sm.get.__all__:
            yield f"get.{name}", partial(getattr(sm.get, name), data)
        if name in sm.pl.__all__:
            yield f"pl.{name}", partial(getattr(sm.pl, name), data, show=False, save=f"{folder}/plot.png")
    yield "report.write", partial(sm.report.write, data, f"{folder}/report.html")
    yield "write", partial(sm.write, data, f"{folder}/result.zarr")
    yield "read", partial(sm.read, f"{folder}/result.zarr")


def commands(folder):
    for name in ("run", "domains", "modules"):
        yield name, [f"{folder}/counts.h5ad"]
    for name in ("markers", "report"):
        yield name, [f"{folder}/run/result.zarr"]
    yield "transfer", [f"{folder}/counts.h5ad", "--fit", f"{folder}/run/fits/domains.zarr"]


def times(data, *, with_commands=True):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        sm.write(data, f"{folder}/counts.h5ad")
        with threadpool_limits(1):
            for name, job in jobs(data, folder):
                seconds[name] = cpu_seconds(job, repeats=1)
                plt.close("all")
        for name, arguments in commands(folder) if with_commands else ():
            command = [*COMMAND[:-1], name, *arguments, "--out", f"{folder}/{name}"]
            seconds[f"spatialmodel {name}"] = measured(command)[0]["cpu_seconds"]
    return pd.Series(seconds)


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel("ERROR")
    times(sm.datasets.tissue(layout="irregular"), with_commands=False)  # Imports and compiles.
    table = pd.DataFrame({name: times(TABLES[name]()) for name in sys.argv[1:] or TABLES})
    table = pd.concat({"seconds": table, "over the PCA": table / table.loc["PCA"]}, axis=1)
    print(table.round(2).to_string())
