"""Store a small result of this release, with the values that later releases must read from it."""

import shutil
import tempfile
from pathlib import Path

import spatialmodel as sm

STORED = Path(__file__).parents[1] / "io" / "stored"


class UninstalledKernel(sm.Kernel):
    """Stands for a plugin that the reader does not have."""

    def __call__(self, distance, length_scale):
        return 1 / (1 + (distance / length_scale) ** 2)


def main(folder):
    table = sm.datasets.tissue(144, 30, n_domains=3, n_modules=1, fold_change=4, mean_count=5)
    sm.pp.composition(table, sm.datasets.nuclei(table))
    fits = {
        "domains": sm.tl.domains(
            table, 3, inference=sm.inference.Gibbs(chains=2, warmup=20, draws=20), rng=7
        ),
        "markers": sm.tl.markers(table, rng=7),
        "modules": sm.tl.modules(table, 3, kernel=UninstalledKernel(), rng=7),
    }
    for name, fit in fits.items():
        fit.save(folder / f"{name}.zarr")
    sm.write(table, folder / "result.zarr")
    sm.write(table, folder / "result.h5ad")
    table.obs[["domain", "domain_confidence"]].join(table.obsm["modules"]).to_csv(folder / "locations.csv")
    for name in ("markers", "module_genes", "composition"):
        getattr(sm.get, name)(table).to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
        print(shutil.make_archive(str(STORED / sm.__version__), "zip", scratch))
