"""Time and peak memory of reading a text table of counts, beside pandas.

Run: python benchmarks/io_text.py
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from spatialmodel.io.text.counts import read_counts

N_LOCATIONS, N_GENES = 2_000, 15_000


def write_counts(path: Path) -> None:
    random = np.random.default_rng(0)
    with path.open("w") as stream:
        print(*(f"gene{j}" for j in range(N_GENES)), sep="\t", file=stream)
        for row in range(N_LOCATIONS):
            cells = map(str, random.poisson(0.05, N_GENES).tolist())
            print(f"{row % 50}x{row // 50}", "\t".join(cells), sep="\t", file=stream)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "counts.tsv")
        write_counts(path)
        readers = {
            "spatialmodel": lambda: read_counts(path, None),
            "pandas": lambda: pd.read_csv(path, sep="\t"),
        }
        costs = {}
        for name, read in readers.items():
            start = time.process_time()
            read()
            seconds = time.process_time() - start
            tracemalloc.start()  # in a second run, since tracing is slow
            read()
            costs[name] = {"CPU seconds": seconds, "peak MiB": tracemalloc.get_traced_memory()[1] / 2**20}
            tracemalloc.stop()
    table = pd.DataFrame(costs)
    print(table.assign(ratio=table["spatialmodel"] / table["pandas"]).round(2))


if __name__ == "__main__":
    main()
