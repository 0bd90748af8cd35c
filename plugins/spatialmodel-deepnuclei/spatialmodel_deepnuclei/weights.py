"""Weights as safetensors and settings as JSON: neither can run code."""

import json
import os
import re
import shutil
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

import spatialmodel as sm
from spatialmodel.io.files import read_json, reading

from .network import Network
from .predictor import Predictor, Settings

FORMAT = 1
SETTINGS = "config.json"
WEIGHTS = "model.safetensors"


def save(predictor: Predictor, folder: Path) -> None:
    folder.mkdir()
    state = {name: value.cpu().contiguous() for name, value in predictor.network.state_dict().items()}
    save_file(state, folder / WEIGHTS)
    record = {"deepnuclei_format": FORMAT, **predictor.settings._asdict()}
    (folder / SETTINGS).write_text(json.dumps(record, indent=2), encoding="utf-8")
    # safetensors ignores the umask, and lets only the owner read.
    shutil.copymode(folder / SETTINGS, folder / WEIGHTS)


def load(source: str | os.PathLike[str]) -> Predictor:
    """Read a folder, or else download from the Hugging Face repository of that name."""
    with reading(_file(source, SETTINGS), "the settings of spatialmodel-deepnuclei") as path:
        record = read_json(path)
        if record.get("deepnuclei_format") != FORMAT:
            raise sm.InputError(f"{source} holds no weights that this spatialmodel-deepnuclei can read.")
        settings = Settings(*(record[name] for name in Settings._fields))
        require_encoder(settings.encoder)
    with reading(_file(source, WEIGHTS), "the weights of spatialmodel-deepnuclei") as path:
        network = Network(settings.encoder, len(settings.classes), pretrained=False)
        network.load_state_dict(load_file(path))
    return Predictor(network.eval(), settings)


def require_encoder(name: str) -> None:
    """Accept timm's own architectures only. Other names would make it read from elsewhere."""
    if not timm.is_model(name):
        raise sm.InputError(f"timm has no encoder called {name!r}.")


def _file(source: str | os.PathLike[str], name: str) -> Path:
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder / name
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise sm.InputError(
            f"The weights {str(source)!r} are neither a folder nor an owner/name on Hugging Face."
        )
    try:
        return Path(hf_hub_download(source, name))
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's and the system's.
        cause = str(error).strip().partition("\n")[0]
        raise sm.InputError(
            f"{source!r} is no folder, and Hugging Face gave no {name} for it: {cause}"
        ) from error
