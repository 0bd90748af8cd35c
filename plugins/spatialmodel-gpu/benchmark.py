"""Times the default modules on a torch device beside NumPy on all of the same host's cores."""

import argparse
import time

import numpy as np
from spatialmodel_gpu import TorchVariationalBayes

import spatialmodel as sm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cuda")
parser.add_argument("--locations", type=int, default=1_000_000)
parser.add_argument("--genes", type=int, default=2_000)
arguments = parser.parse_args()

engines = {"numpy": sm.inference.VariationalBayes(), "torch": TorchVariationalBayes(device=arguments.device)}
# The device's start-up is not part of the time.
sm.tl.modules(sm.datasets.planted_modules(900, 200), inference=engines["torch"])
# About 5% of these counts are not zero.
data = sm.datasets.planted_modules(arguments.locations, arguments.genes, fold_change=3, mean_count=0.053)
seconds = {}
for name, engine in engines.items():
    start = time.perf_counter()
    sm.tl.modules(data, inference=engine, key_added=name)
    seconds[name] = time.perf_counter() - start
    print(f"{name}: {seconds[name]:.1f} s, {data.obsm[name].shape[1]} modules")
print(f"speed-up: {seconds['numpy'] / seconds['torch']:.1f}")
print(f"largest difference: {np.abs(data.obsm['numpy'] - data.obsm['torch']).max(axis=None):.1e}")
