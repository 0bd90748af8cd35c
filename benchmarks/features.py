"""Every job on counts, through Python and the command, in CPU time over that of the table's sparse PCA."""

import logging
import sys
import tempfile
import tracemalloc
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
    *("loadings", "cell_types", "axis", "order", "distance", "trends", "trend_heatmap"),
    *("signature", "signatures", "trend_curves", "cell_type_shares", "module_genes", "module_maps"),
    *("spatial_genes", "rank_genes_groups", "domain_sections", "zone_richness", "candidates"),
)


def as_six_donors(data):
    cohort = data.copy()
    strip = pd.qcut(np.asarray(data.obsm["spatial"])[:, 0], 6, labels=False)
    cohort.obs["donor"] = pd.Categorical(strip)
    cohort.obs["condition"] = pd.Categorical(strip % 2)
    return cohort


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
    yield "tl.cut_domains", partial(sm.tl.cut_domains, data.copy(), 2)
    cohort = as_six_donors(data)
    for name in ("abundance", "pseudobulk", "compare_levels", "compare_contacts"):
        yield f"tl.{name}", partial(getattr(sm.tl, name), cohort, "condition", "donor")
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


def allocated_mib(data):
    """The peak of what each tool allocates. It is a pass of its own, since tracing takes time."""
    peaks = {}
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for name, job in jobs(data, folder):
            if name.startswith("tl."):
                tracemalloc.start()
                job()
                peaks[name] = tracemalloc.get_traced_memory()[1] / 2**20
                tracemalloc.stop()
    return pd.Series(peaks, name="MiB allocated on the simulated table")


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel("ERROR")
    times(sm.datasets.tissue(layout="irregular"), with_commands=False)  # Imports and compiles.
    table = pd.DataFrame({name: times(TABLES[name]()) for name in sys.argv[1:] or TABLES})
    table = pd.concat({"seconds": table, "over the PCA": table / table.loc["PCA"]}, axis=1)
    print(table.round(2).to_string(), flush=True)
    print(allocated_mib(TABLES["Simulated"]()).round().to_string(name=True))
