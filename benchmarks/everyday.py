"""Everyday jobs with default settings, in CPU time over that of a sparse PCA of one Visium section."""

import compileall
import logging
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from atlas import COMMAND, measured
from common import SECTIONS, section
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import spatialmodel as sm

VISIUM = "dlpfc_151673"


def cpu_seconds(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return np.median(times)


def all_three(data):
    sm.tl.domains(data, n_jobs=1)
    sm.tl.markers(data, n_jobs=1)
    sm.tl.modules(data, n_jobs=1)


def command():
    """The CPU time of the first run after an install, and the median of the next three."""
    compileall.compile_dir(Path(sm.__file__).parent, quiet=1)  # As an install does.
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
        runs = [[*COMMAND, SECTIONS / f"{VISIUM}.h5ad", "--out", f"{folder}/{run}"] for run in range(4)]
        first, *others = (measured(run, env=environment)[0]["cpu_seconds"] for run in runs)
    return first, np.median(others)


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel("ERROR")
    visium = section(VISIUM)
    array = section("st_mob_rep11")
    patches = sm.datasets.tissue(9_000, 1_200, n_domains=60, n_modules=0, pattern="patches", fold_change=4)
    all_three(array)
    with threadpool_limits(1):
        pca = PCA(30, svd_solver="arpack", random_state=0)
        unit = cpu_seconds(partial(pca.fit_transform, visium.X))
    print(f"The PCA: {unit:.2f} s")
    jobs = {
        "Domains, with their number chosen": partial(sm.tl.domains, visium, n_jobs=1),
        "Markers": partial(sm.tl.markers, visium, n_jobs=1),
        "Modules": partial(sm.tl.modules, visium, n_jobs=1),
        "All three on 260 spots": partial(all_three, array),
    }
    for name, job in jobs.items():
        print(f"{name}: {cpu_seconds(job) / unit:.1f}", flush=True)
    few, many = (cpu_seconds(partial(sm.tl.domains, patches, k, n_jobs=1), 1) for k in (6, 60))
    print(f"60 domains over 6: {many / few:.1f}", flush=True)
    first, usual = command()
    print(f"The command: {usual / unit:.1f}; compiling adds {(first - usual) / unit:.1f}")
