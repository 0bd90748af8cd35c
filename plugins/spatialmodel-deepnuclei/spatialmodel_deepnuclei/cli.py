"""The command that trains a network."""

from pathlib import Path

import click

import spatialmodel as sm


class Mistake(click.ClickException):
    exit_code = 2


@click.group()
def main() -> None:
    """A deep nuclei classifier for spatialmodel."""


@main.command(context_settings={"show_default": True})
@click.argument("tiles", nargs=-1, required=True, type=Path)
@click.option("--out", required=True, type=Path, help="A new folder for the weights.")
@click.option("--microns-per-pixel", required=True, type=float, help="The tiles' scale: about 0.25 at 40x.")
@click.option("--encoder", default="resnet18.a1_in1k", help="A pretrained convolutional timm model.")
@click.option("--steps", default=3_000, type=click.IntRange(20), help="Batches of eight crops.")
@click.option("--seed", default=0, type=click.IntRange(0))
def train(
    tiles: tuple[Path, ...], out: Path, microns_per_pixel: float, encoder: str, steps: int, seed: int
) -> None:
    """Train on TILES: images, or folders of them, each with a file of its nuclei beside it.

    NAME.png goes with NAME.csv (x, y, nucleus_class) or NAME.geojson, in which every nucleus is marked.
    """
    from spatialmodel.core.staging import staged

    from . import training, weights

    try:
        _require_new(out)
        with staged(out) as folder:
            annotated = sm.histology.read_tiles(tiles)
            predictor, f1 = training.train(annotated, microns_per_pixel, encoder, steps, seed)
            weights.save(predictor, folder)
    except sm.InputError as error:
        raise Mistake(" ".join(str(error).split())) from None
    click.echo(f"Wrote {out}. Detection F1 on the held-out tiles: {f1:.3f}.")


def _require_new(out: Path) -> None:
    folder = out.expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise sm.InputError(f"{out} already exists. Choose a new folder for the weights.")
