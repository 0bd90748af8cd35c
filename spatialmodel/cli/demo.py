"""A whole analysis of a simulated slide, scored against its truth."""

from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm

from ..io.stores.folder import output_folder
from ..workflow.analysis import Analysis, steps_of
from ..workflow.outputs import write_outputs
from ..workflow.settings import Settings


def run_demo(out: Path) -> None:
    """Simulate counts and an H&E image, save them as `input.zarr`, and analyse that as `run` would."""
    settings = Settings()
    settings.tables["input"]["path"] = "input.zarr"
    with output_folder(out) as folder:
        click.echo("Simulating a slide (the first run also compiles, once)")
        sm.write(sm.datasets.slide(sm.datasets.tissue(900)), folder / "input.zarr")
        slide = sm.read(folder / "input.zarr")
        analysis = Analysis(slide, settings)
        analysis.run(steps_of(settings))
        click.echo(write_outputs(analysis, [], folder, out))
        scores = _scores(slide)
    for name, score in scores.items():
        click.echo(f"{name:<9}{score}")


def _scores(slide: Any) -> dict[str, str]:
    table = slide["table"]
    true = table.obs["true_domain"]
    found = table.obs["domain"]
    planted = table.var["true_domain"].dropna()
    markers = sm.get.markers(slide).query("padj < 0.05 and log2_fold_change > 0")
    # A marker counts only in the fitted domain that mostly covers its own.
    covered = true.groupby(found, observed=True).agg(lambda labels: labels.mode()[0])
    right = markers["gene"].map(planted).astype(object) == markers["group"].map(covered).astype(object)
    maps = table.obsm["modules"].to_numpy().T
    true_maps = table.obsm["true_modules"].T
    best = [max((abs(np.corrcoef(truth, each)[0, 1]) for each in maps), default=0) for truth in true_maps]
    return {
        "Nuclei": f"{len(slide['nuclei']):,} found in the image, of {len(slide['true_nuclei']):,}",
        "Domains": f"{found.nunique()} for {true.nunique()} true; ARI {adjusted_rand_score(true, found):.2f}",
        "Markers": f"{markers['gene'][right].nunique()} of {len(planted)} genes found in their domain",
        "Modules": f"{len(maps)} kept; planted maps matched at r = {', '.join(f'{r:.2f}' for r in best)}",
    }
