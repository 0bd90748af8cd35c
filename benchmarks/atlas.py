"""`spatialmodel run` on a cohort of simulated sections, beside the same command on one of them.

python benchmarks/atlas.py                                # 20 sections of 500,000 cells; 40 GiB of disk
python benchmarks/atlas.py --cells 100000 --sections 10   # a few minutes
python benchmarks/atlas.py --only cluster                 # or: growth, inputs, boundary, killed
"""

import argparse
import json
import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pandas as pd
import psutil

SIMULATE = """
import sys, spatialmodel as sm
n_cells, seed, path = sys.argv[1:]
data = sm.datasets.tissue(int(n_cells), 500, n_domains=7, layout="irregular", mean_count=0.25, rng=int(seed))
sm.write(data, path)
"""
JOIN = """
import sys, spatialmodel as sm
sm.write(sm.read(sys.argv[2:]), sys.argv[1])
"""
SHORTEN = """
import sys, anndata, spatialmodel as sm
for path in sys.argv[2:]:
    sm.write(anndata.read_h5ad(path)[: int(sys.argv[1])].copy(), path.replace(".h5ad", ".short.h5ad"))
"""
SCORE = """
import json, sys, numpy as np, spatialmodel as sm
from sklearn.metrics import adjusted_rand_score
table = sm.read(sys.argv[1], backed=True)["table"]
rows = slice(None, None, table.n_obs // 500_000 + 1)
maps = np.nan_to_num(table.obsm["modules"].to_numpy()[rows].T)
best = [max(abs(np.corrcoef(true, own)[0, 1]) for own in maps) for true in table.obsm["true_modules"][rows].T]
raised = sm.get.markers(table).query("padj < 0.05 and log2_fold_change > 0")["gene"]
print(json.dumps({
    "domains": adjusted_rand_score(*(table.obs[key].cat.codes[rows] for key in ("true_domain", "domain"))),
    "markers": table.var_names[table.var["true_domain"].notna()].isin(raised).mean(),
    "modules": np.mean(best),
}))
"""
COMMAND = [sys.executable, "-m", "spatialmodel", "run"]
TABLES = ("domains.csv", "markers.csv", "module_genes.csv")
BY_SECTION = (
    "Looking at the inputs",
    "Preparing the sections",
    "Analysing the sections",
    "Storing the sections",
    "Writing",
)
LEARNING = "Learning from a sample of every section"
SERIAL = ("Joining the sections", "Closing the store")


def measured(command: list, stages: dict | None = None, **options) -> tuple[dict, str]:
    """A command's time and peak memory, and what it printed. `stages` has the seconds after each line."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        lines = [(line, time.perf_counter()) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    printed = "".join(line for line, _ in lines)
    if stages is not None:
        stages |= {line.strip(): stop - begun for (line, begun), (_, stop) in pairwise(lines)}
    if status:
        sys.exit(f"{command} failed:\n{printed}")
    cost = {"seconds": time.perf_counter() - start, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    return {**cost, "peak_gib": usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)}, printed


def disk_gib(folder: Path) -> float:
    """What a folder takes up. A file with several hard links counts once."""
    files = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = Path(parent, name).stat()
                files[status.st_ino] = status.st_size
    return sum(files.values()) / 2**30


class Cohort:
    def __init__(self, folder: Path, n_cells: int):
        self.folder = folder / f"atlas_{n_cells}"
        self.n_cells = n_cells
        self.folder.mkdir(parents=True, exist_ok=True)

    def section(self, seed: int) -> Path:
        path = self.folder / f"s{seed}.h5ad"
        if not path.exists():
            subprocess.run([sys.executable, "-c", SIMULATE, str(self.n_cells), str(seed), path], check=True)
        return path

    def command(self, n_sections: int, out: str) -> list:
        paths = [self.section(seed) for seed in range(n_sections)]
        sheet = self.folder / f"{n_sections}.csv"
        pd.DataFrame({"path": paths}).to_csv(sheet, index=False)
        inputs = ["--samples", sheet] if n_sections > 1 else paths
        shutil.rmtree(self.folder / out, ignore_errors=True)
        return [*COMMAND, *inputs, "--domains", "7", "--out", self.folder / out]

    def scores(self, out: str) -> dict:
        return json.loads(measured([sys.executable, "-c", SCORE, self.folder / out / "result.zarr"])[1])

    def same_as_alone(self, n_sections: int, out: str) -> bool:
        alone = f"alone_{n_sections}"
        if not (self.folder / alone).exists():
            measured(self.command(n_sections, alone))
        return all(
            len({(self.folder / own / name).read_bytes() for own in (alone, out)}) == 1 for name in TABLES
        )


def growth(cohort: Cohort, n_sections: int) -> list[dict]:
    """One section, two, and all."""
    rows = []
    for n in sorted({1, 2, n_sections}):
        work = 0
        with ThreadPoolExecutor() as pool:
            run = pool.submit(measured, cohort.command(n, f"alone_{n}"))
            while not run.done():
                work = max(work, disk_gib(cohort.folder / f".alone_{n}.unfinished"))
                time.sleep(1)
        cost = run.result()[0]
        single = rows[0] if rows else cost
        ratios = {f"{name}_ratio": cost[name] / single[name] / n for name in ("seconds", "cpu_seconds")}
        ratios["memory_ratio"] = cost["peak_gib"] / single["peak_gib"]
        ratios["work_over_store"] = work / disk_gib(cohort.folder / f"alone_{n}" / "result.zarr")
        rows.append({"sections": n, **cost, **ratios, **cohort.scores(f"alone_{n}")})
    return rows


def inputs(cohort: Cohort, n_sections: int) -> list[dict]:
    """Two sections and all, as several INPUTs and in one file, with a distance and its trends as well."""
    settings = cohort.folder / "trends.toml"
    settings.write_text('[distance]\nto = "1"\n[trends]\nalong = "distance"\n')
    rows = []
    for n in (2, n_sections):
        paths = [cohort.section(seed) for seed in range(n)]
        if not (joined := cohort.folder / f"joined_{n}.h5ad").exists():
            subprocess.run([sys.executable, "-c", JOIN, joined, *paths], check=True)
        for way, given in {"several INPUTs": paths, "one file": [joined]}.items():
            options = ["--settings", settings, "--domains", "7", "--out", cohort.folder / "inputs"]
            rows.append({"sections": n, "given as": way, **measured([*COMMAND, *given, *options])[0]})
    return rows


def boundary(cohort: Cohort, n_sections: int) -> list[dict]:
    """The largest cohort that is its own sample, and the same with 30 cells more, in few or many sections."""
    rows = []
    for n in (6, 30):
        small = Cohort(cohort.folder.parent, 60_000 // n + 30 // n)
        paths = [small.section(seed) for seed in range(n)]
        subprocess.run([sys.executable, "-c", SHORTEN, str(60_000 // n), *paths], check=True)
        costs, tables = [], []
        for name, own in {
            "under": [path.with_suffix(".short.h5ad") for path in paths],
            "over": paths,
        }.items():
            costs.append(measured([*COMMAND, *own, "--domains", "7", "--out", small.folder / name])[0])
            labels = pd.read_csv(small.folder / name / "markers.csv")
            tables.append(labels.assign(width=labels["upper"] - labels["lower"]))
        under, over = (table.groupby("gene")["width"].median() for table in tables)
        rows.append(
            {
                "sections": n,
                **{f"{name}_under": cost for name, cost in costs[0].items()},
                **{f"{name}_ratio": costs[1][name] / cost for name, cost in costs[0].items()},
                "error_ratio": (over / under).median(),
                "same_columns": list(tables[0]) == list(tables[1]),
                "same_statuses": set(tables[0]["status"]) == set(tables[1]["status"]),
            }
        )
    return rows


def on_two_workers(cohort: Cohort, n_sections: int) -> dict:
    """The scheduler runs in this process, and counts against the workers' share."""
    from distributed import Client

    command = cohort.command(n_sections, "cluster")
    stages = {}
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        before = sum(client.run(time.process_time).values())
        start = time.process_time()
        cost = measured([*command, "--scheduler", client.scheduler.address], stages)[0]
        elsewhere = cost["cpu_seconds"] + time.process_time() - start
        workers = sum(client.run(time.process_time).values()) - before
        peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()) / 2**20
    return {
        "sections": n_sections,
        **cost,
        "workers_share": workers / (workers + elsewhere),
        "worker_gib": peak,
        "one_section": 2 * sum(stages[stage] for stage in BY_SECTION) / n_sections,
        "learning": stages[LEARNING],
        "serial": sum(stages[stage] for stage in SERIAL) + cost["cpu_seconds"],
        "same": cohort.same_as_alone(n_sections, "cluster"),
    }


def cluster(cohort: Cohort, n_sections: int) -> list[dict]:
    """Two sections and all, and from them the time of 100 million cells."""
    if n_sections <= 2:
        sys.exit("The projection needs more than two sections.")
    few, many = (on_two_workers(cohort, n) for n in (2, n_sections))
    return [few, many | {f"100M_on_{n}": projected_seconds(few, many, cohort.n_cells, n) for n in (50, 200)}]


def projected_seconds(few: dict, many: dict, n_cells: int, n_workers: int) -> float:
    """The time of 100 million cells in such sections, on a disk that keeps up with all the workers.

    Learning grows with the sample. The other serial work goes on along the line through the two runs.
    The scheduler is left out, since it runs beside the workers.
    """
    from spatialmodel.workflow.cohort.parts import SAMPLING  # Late, since a child inherits peak memory.

    n_sections = 100_000_000 // n_cells
    measured_sample, sample = (n * SAMPLING.of_section(n_cells, n) for n in (many["sections"], n_sections))
    slope = (many["serial"] - few["serial"]) / (many["sections"] - few["sections"])
    serial = many["serial"] + slope * (n_sections - many["sections"])
    by_section = math.ceil(n_sections / n_workers) * many["one_section"]
    return by_section + many["learning"] * sample / measured_sample + serial


def killed(cohort: Cohort, n_sections: int) -> list[dict]:
    """Kill the run when half of the sections are analysed, and give the same command again."""
    command = cohort.command(n_sections, "killed")
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        work = cohort.folder / ".killed.unfinished"
        while len(list(work.glob("cohort-*/inputs-*/results.pickle.gz"))) < n_sections // 2:
            time.sleep(0.2)
        process.kill()
    return [{**measured(command)[0], "same": cohort.same_as_alone(n_sections, "killed")}]


SUITES = {suite.__name__: suite for suite in (growth, inputs, boundary, cluster, killed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--cells", type=int, default=500_000)
    parser.add_argument("--sections", type=int, default=20)
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()) / "spatialmodel-benchmarks"
    )
    arguments = parser.parse_args()
    for name in arguments.only:
        table = pd.DataFrame(SUITES[name](Cohort(arguments.folder, arguments.cells), arguments.sections))
        print(f"\n{name}\n{table.round(3).to_string(index=False)}", flush=True)
