"""Seconds for the gene modules on small sections, after a first run that pays for the imports."""

import statistics
import time

from common import section

import spatialmodel as sm

CASES = [
    ("st_breast_layer2", "stmodule"),
    ("st_breast_layer2", None),
    ("st_mob_rep12", None),
    ("dlpfc_151673", None),
]

for name, preset in CASES:
    data, runs = section(name), []
    for seed in range(4):
        wall, cpu = time.perf_counter(), time.process_time()
        sm.tl.modules(data, preset=preset, rng=seed)
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = map(statistics.median, zip(*runs[1:], strict=True))
    print(f"{name:<18} {preset or 'default':<9} {wall:5.2f} s, {cpu:5.2f} CPU s")
