"""Fits a network to annotated tiles."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

import spatialmodel as sm
from spatialmodel.histology import AnnotatedTile, count_matches
from spatialmodel.histology.tiling import require_resolution
from spatialmodel.io.nuclei import UNCLASSIFIED

from .examples import Batch, Example, draw_batch
from .network import Maps, Network, best_device
from .predictor import Predictor, Settings
from .weights import require_encoder

BATCH_SIZE = 8
#: In µm per pixel. Coarser maps would merge small nuclei, and finer ones only cost time.
RESOLUTION = 1 / 3
#: A detection within this many µm of a nucleus matches it.
TOLERANCE = 3.0


def train(
    tiles: Sequence[AnnotatedTile], microns_per_pixel: float, encoder: str, steps: int, seed: int
) -> tuple[Predictor, float]:
    """Return the trained network, and its detection F1 on the tiles held out to choose its threshold."""
    require_resolution(microns_per_pixel)
    require_encoder(encoder)
    found = {str(name) for tile in tiles for name in tile.nuclei["nucleus_class"]}
    classes = sorted(found - {UNCLASSIFIED} or found)
    examples = [_example(tile, classes) for tile in tiles]
    rng = np.random.default_rng(seed)
    held, used = hold_out(examples, rng)
    torch.manual_seed(seed)
    try:
        network = Network(encoder, len(classes), pretrained=True)
    except Exception as error:  # timm and the hub's client raise many types.
        raise sm.InputError(f"Cannot use the pretrained encoder {encoder!r}: {error}") from error
    network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimise(network, used, microns_per_pixel, RESOLUTION, steps, rng)
    settings = Settings(encoder, classes, RESOLUTION, threshold=0.0)
    threshold, f1 = choose_threshold(Predictor(network, settings), held, microns_per_pixel)
    return Predictor(network, settings._replace(threshold=threshold)), f1


def hold_out(examples: Sequence[Example], rng: np.random.Generator) -> tuple[list[Example], list[Example]]:
    """Split off a twelfth of the tiles at random, so that both parts have nuclei."""
    shuffled = [examples[i] for i in rng.permutation(len(examples))]
    filled = [i for i, example in enumerate(shuffled) if len(example.points)]
    if len(filled) < 2:
        raise sm.InputError("Too few tiles have nuclei: some must train, and some must choose the threshold.")
    for end, i in ((0, filled[0]), (-1, filled[-1])):
        shuffled[end], shuffled[i] = shuffled[i], shuffled[end]
    n_held = max(1, len(shuffled) // 12)
    return shuffled[:n_held], shuffled[n_held:]


def _example(tile: AnnotatedTile, classes: list[str]) -> Example:
    codes = pd.Index(classes).get_indexer(tile.nuclei["nucleus_class"].astype(str))
    return Example(tile.image, tile.nuclei[["x", "y"]].to_numpy(np.float64), codes, tile.inside)


def choose_threshold(
    predictor: Predictor, held: Sequence[Example], microns_per_pixel: float
) -> tuple[float, float]:
    """Return the peak height with the best F1, and that F1."""
    thresholds = np.arange(0.05, 0.8, 0.01)
    matched, total = np.zeros((2, len(thresholds)))
    for example in held:
        points, heights = predictor.predict(example.image, microns_per_pixel, 4).peaks(thresholds[0])
        for i, threshold in enumerate(thresholds):
            kept = points[heights > threshold]
            matched[i] += count_matches(kept, example.points, TOLERANCE / microns_per_pixel)
            total[i] += len(kept) + len(example.points)
    # Smoothed, so that a plateau's middle is chosen and not one lucky step.
    best = gaussian_filter1d(2 * matched / total, 2).argmax()
    return round(float(thresholds[best]), 2), float(2 * matched[best] / total[best])


def optimise(
    network: Network,
    examples: Sequence[Example],
    microns_per_pixel: float,
    resolution: float,
    steps: int,
    rng: np.random.Generator,
) -> None:
    """Train `network` in place with AdamW and one cycle of the learning rate."""
    device = network.mean.device
    decoder = [value for name, value in network.named_parameters() if not name.startswith("encoder.")]
    groups = [{"params": network.encoder.parameters()}, {"params": decoder}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [1e-3, 3e-3], steps, pct_start=0.1)
    # A tile with more nuclei has more to teach, and an empty one still teaches something.
    chance = np.sqrt([len(example.points) + 4 for example in examples])
    network.train()
    for _ in (bar := tqdm(range(steps), "Training", mininterval=5, delay=2)):
        chosen = [examples[i] for i in rng.choice(len(examples), BATCH_SIZE, p=chance / chance.sum())]
        batch = Batch(*(part.to(device) for part in draw_batch(chosen, microns_per_pixel, resolution, rng)))
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            maps = network(batch.images)
        value = loss(maps, batch)
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        schedule.step()
        bar.set_postfix(loss=value.item(), refresh=False)
    network.eval()


def loss(maps: Maps, batch: Batch) -> Tensor:
    """Cross-entropies of the centres, of the outlined area, and of the classes near each centre."""
    centre = F.binary_cross_entropy_with_logits(maps.centre, batch.centre)
    outlined = batch.inside.isfinite().float()
    inside = F.binary_cross_entropy_with_logits(maps.inside, batch.inside.nan_to_num(), outlined)
    weight = batch.centre[:, 0] * (batch.classes >= 0)
    errors = F.cross_entropy(
        maps.classes, batch.classes, reduction="none", ignore_index=-1, label_smoothing=0.05
    )
    # The centres' loss is a mean over mostly empty pixels, and would be swamped at equal weights.
    return 10 * centre + inside + 0.5 * (weight * errors).sum() / weight.sum().clamp(min=1)


def _has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is many times slower than float32."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
