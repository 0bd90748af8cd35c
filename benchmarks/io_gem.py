"""Time and peak memory of binning a Stereo-seq GEM file, beside pandas, as its rows grow on the same bins.

Run: python benchmarks/io_gem.py [MILLIONS_OF_ROWS ...]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata  # noqa: F401  (imported before the clock starts)
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from spatialmodel.io.readers import StereoSeq

SIDE = 5_000
BIN = 50
N_GENES = 1_000
BLOCK = 1_000_000


def write_gem(path: Path, millions: int) -> None:
    random = np.random.default_rng(0)
    genes = pa.array([f"gene{j}" for j in range(N_GENES)])
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as stream:
        stream.write(b"#FileFormat=GEMv0.1\ngeneID\tx\ty\tMIDCount\n")
        for _ in range(millions):
            columns = [genes.take(random.integers(0, N_GENES, BLOCK)), *random.integers(0, SIDE, (2, BLOCK))]
            rows = pa.table([*columns, random.integers(1, 3, BLOCK)], names=list("gxyn"))
            pyarrow.csv.write_csv(rows, stream, options)


def cost(name: str, path: Path) -> dict[str, float]:
    start = time.process_time()
    if name == "spatialmodel":
        n_sums = StereoSeq(BIN).read(path).X.nnz
    else:
        rows = pd.read_csv(path, sep="\t", comment="#")
        n_sums = len(rows.groupby([rows["x"] // BIN, rows["y"] // BIN, "geneID"])["MIDCount"].sum())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return {"sums": n_sums, "CPU seconds": time.process_time() - start, "peak MiB": peak}


def main() -> None:
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        for millions in map(int, sys.argv[1:] or [10, 50]):
            write_gem(path := Path(folder, "chip.gem"), millions)
            for name in ("spatialmodel", "pandas"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    costs[millions, name] = fresh.submit(cost, name, path).result()
    print(pd.DataFrame(costs).T.rename_axis(["million rows", "reader"]).round(1))


if __name__ == "__main__":
    main()
