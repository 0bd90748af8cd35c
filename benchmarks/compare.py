"""Each model beside its peer: CPU time, peak memory and accuracy, on real and simulated sections.

python benchmarks/compare.py                  # everything; about an hour on two cores
python benchmarks/compare.py --only scaling   # or: real, accuracy, threads, million
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pandas as pd
from common import SECTIONS

HERE = Path(__file__).parent
PEERS = {"domains": "banksy", "markers": "statsmodels", "modules": "mofa"}
REAL = [
    ("domains", "dlpfc_151673", {"spots": True}),
    ("domains", "merfish_hypothalamus_04", {}),
    ("markers", "dlpfc_151673", {}),
    ("modules", "st_mob_rep12", {"spatial": True}),
]
SPOT_ARRAYS = ("dlpfc", "her2", "st_")
# Both peers hold several dense copies of the matrix, which outgrow the memory beyond this size.
LARGEST_FOR_DENSE_PEERS = 100_000


class Bench:
    """Runs jobs in fresh processes, with the peers' environment and the simulations kept in `folder`."""

    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def peer_python(self) -> Path:
        python = self.folder / "peers" / "bin" / "python"
        if not python.exists():
            venv.create(self.folder / "peers", with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "-q", "pybanksy", "mofapy2"], check=True)
        return python

    def run(self, job: str, path: Path, **options) -> dict:
        python = self.peer_python() if job in ("banksy", "mofa") else sys.executable
        command = [python, HERE / "jobs.py", job, path, json.dumps(options)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{job} failed on {path.name}:\n{done.stderr[-3000:]}")
        row = {"job": job, "data": path.stem, **options, **json.loads(done.stdout.splitlines()[-1])}
        print(json.dumps(row), file=sys.stderr, flush=True)
        return row

    def typical(self, job: str, path: Path) -> dict:
        """The run with the median time of three."""
        return sorted((self.run(job, path) for _ in range(3)), key=lambda row: row["seconds"])[1]

    def simulated(self, n_locations: int, n_genes: int = 500, mean_count: float = 0.25) -> Path:
        path = self.folder / f"simulated_{n_locations}x{n_genes}_{mean_count}.h5ad"
        if not path.exists():
            # In another process, whose peak memory the jobs do not inherit.
            subprocess.run(
                [sys.executable, "-c", SIMULATE, *map(str, (n_locations, n_genes, mean_count, path))],
                check=True,
            )
        return path

    def beside_peer(self, job: str, path: Path, **options) -> dict:
        row, peer = self.typical(job, path), self.run(PEERS[job], path, **options)
        peers = {f"peer_{key}": peer[key] for key in ("seconds", "peak_gib", "accuracy")}
        return {**row, **peers, "times_faster": peer["seconds"] / row["seconds"]}


SIMULATE = """
import sys, spatialmodel as sm
n_locations, n_genes, mean_count, path = sys.argv[1:]
shape = int(n_locations), int(n_genes)
data = sm.datasets.tissue(*shape, n_domains=7, layout="irregular", mean_count=float(mean_count))
data.obs["label"] = data.obs["true_domain"]
sm.write(data, path)
"""


def real(bench: Bench, arguments) -> list[dict]:
    return [bench.beside_peer(job, SECTIONS / f"{name}.h5ad", **options) for job, name, options in REAL]


def accuracy(bench: Bench, arguments) -> list[dict]:
    """BANKSY on every annotated section with counts, to set beside `domains_accuracy.py`."""
    from domains_common import STUDIES  # Late, since a child inherits peak memory.

    return [
        {"study": study, **bench.run("banksy", SECTIONS / f"{name}.h5ad", spots=name.startswith(SPOT_ARRAYS))}
        for study, names in STUDIES.items()
        for name in names
        if name != "iimpact_breast"  # It has principal components, and no counts.
    ]


def scaling(bench: Bench, arguments) -> list[dict]:
    rows = []
    for size in arguments.sizes:
        path = bench.simulated(size)
        pca_seconds = bench.typical("pca", path)["seconds"]
        for job in PEERS:
            alone = arguments.no_peers or (job != "markers" and size > LARGEST_FOR_DENSE_PEERS)
            # Two rounds of Leiden, the default of leidenalg, keep BANKSY's time at its lowest.
            row = bench.typical(job, path) if alone else bench.beside_peer(job, path, rounds=2, searches=3)
            rows.append({**row, "times_pca": row["seconds"] / pca_seconds})
    table = pd.DataFrame(rows)
    growth = table[["seconds", "peak_gib"]] / table.groupby("job")[["seconds", "peak_gib"]].shift()
    return table.join(growth.add_suffix("_growth")).to_dict("records")


def threads(bench: Bench, arguments) -> list[dict]:
    return [bench.run("threads", bench.simulated(100_000), step=step, rounds=7) for step in PEERS]


def million(bench: Bench, arguments) -> list[dict]:
    """All three models in one process, on 2,000 genes with 5% of the counts non-zero."""
    small, large = (bench.simulated(size, 2_000, 0.048) for size in (10_000, 1_000_000))
    return [bench.run("all", small), bench.run("all", large), bench.run("all", large, backed=True)]


SUITES = {suite.__name__: suite for suite in (real, accuracy, scaling, threads, million)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument(
        "--no-peers", action="store_true", help="in the scaling suite, skip all peers but PCA"
    )
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()) / "spatialmodel-benchmarks"
    )
    arguments = parser.parse_args()
    for name in arguments.only:
        table = pd.DataFrame(SUITES[name](Bench(arguments.folder), arguments))
        table.to_csv(arguments.folder / f"{name}.csv", index=False)
        print(f"\n{name}\n{table.round(3).to_string(index=False)}", flush=True)
