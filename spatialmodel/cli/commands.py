"""The commands and their help."""

import gc
from functools import cache
from pathlib import Path
from typing import Any

import click

from ..workflow.settings import Settings
from . import options
from .address_space import within_the_limit
from .view import view


class InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=InOrder,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="spatialmodel")
@click.pass_context
def commands(context: click.Context) -> None:
    """Domains, marker genes and gene modules of spatial transcriptomics sections.

    Try `spatialmodel demo`, then `spatialmodel run YOUR_DATA --out results`.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def _point_to(out: Path) -> None:
    report = out / "report.html"
    click.echo(f"Open {report}" if report.exists() else f"The results are in {out}")


@cache
def _import_libraries() -> None:
    """Hide the libraries from the garbage collector, which would spend a second or two on their objects."""
    gc.disable()
    try:
        import spatialdata  # noqa: F401

        from ..workflow import running as pipeline  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _analyse(
    steps: list[str] | None,
    out: Path,
    settings: Path | None,
    jobs: int | None,
    scheduler: str | None,
    input__path: tuple[Path, ...],
    names: Path | None = None,
    seed: int | None = None,
    presets: tuple[str, ...] = (),
    **given: Any,
) -> None:
    chosen = Settings.gather(input__path, settings, steps, seed, presets, options.as_tables(given))
    with within_the_limit():
        _import_libraries()
        from ..workflow.running import carry_out

        verdict = carry_out(chosen, out.expanduser(), jobs, scheduler, names)
    if verdict is not None:
        click.echo(verdict)
    _point_to(out)


@commands.command()
@click.option("--out", type=options.PATH, default="spatialmodel-demo", show_default=True, metavar="DIR")
def demo(out: Path) -> None:
    """Analyse a simulated slide, and score it against the truth."""
    with within_the_limit():
        from .demo import run_demo

        run_demo(out)
    _point_to(out)


@commands.command()
@options.together(options.INPUT, options.SAMPLES, options.COMPARISON)
@options.together(options.NUCLEI, options.REFERENCE, options.DOMAINS, options.MARKS, options.NAMES)
@options.together(options.MODULES, options.GENE_SETS, options.UPSAMPLE)
@options.together(options.preset("iimpact", "stmodule"), options.WORK)
def run(**given: Any) -> None:
    """Find nuclei, cell types, domains, markers and modules, and write a report.

    INPUT is an .h5ad file, a .zarr store, an instrument's output folder, or a text table of counts.
    Several inputs are fitted together as sections. For a cohort of any size, list them in a sheet and
    give --samples. No input is changed.

    DIR gets report.html, locations.csv, domains.csv, markers.csv, module_genes.csv, result.zarr, the saved
    fits, outlines for QuPath, labels for Loupe Browser, and settings.toml. Given as INPUT, that file repeats
    the run.
    """
    _analyse(None, **given)


@commands.command()
@options.together(options.INPUT, options.NUCLEI, options.preset("iimpact"), options.WORK)
def nuclei(**given: Any) -> None:
    """Find an image's nuclei, and count them at each location."""
    _analyse(["nuclei"], **given)


@commands.command()
@options.together(options.INPUT, options.SAMPLES, options.NUCLEI, options.DOMAINS, options.MARKS)
@options.together(options.preset("iimpact"), options.WORK)
def domains(**given: Any) -> None:
    """Find domains, with the help of nuclei where there are any."""
    _analyse(["nuclei", "appearance", "domains"], **given)


@commands.command()
@options.together(options.INPUT, options.MARKERS, options.GENE_SETS, options.WORK)
def markers(**given: Any) -> None:
    """Test every gene in stored domains, or in your own labels."""
    _analyse(["markers"], **given)


@commands.command()
@options.together(options.INPUT, options.MODULES, options.GENE_SETS, options.preset("stmodule"), options.WORK)
def modules(**given: Any) -> None:
    """Find gene modules and their maps."""
    _analyse(["modules"], **given)


@commands.command()
@options.together(options.INPUT, options.FIT, options.NUCLEI, options.WORK)
def transfer(**given: Any) -> None:
    """Apply a saved domains or modules fit to another section."""
    _analyse(["nuclei", "appearance", "transfer"], **given)


@commands.command()
@options.together(options.INPUT, options.NAMES, options.GENE_SETS)
def report(**given: Any) -> None:
    """Write the report and tables for results stored in INPUT.

    INPUT may be the result.zarr in DIR itself, which is then updated.
    """
    _analyse([], jobs=None, scheduler=None, **given)


commands.add_command(view)


@commands.command()
def plugins() -> None:
    """List the components by kind, name and distribution."""
    from ..core.registry import components

    for entry in components():
        click.echo(f"{entry.kind:<18} {entry.name:<24} {entry.distribution}")
