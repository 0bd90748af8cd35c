"""A small network from features to classes, kept as plain arrays."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.staging import staged
from ..io.files import reading
from .defaults import DEFAULTS

#: Changes whenever the features do, since weights mean nothing under other ones.
FORMAT = 1
_TRAINING = DEFAULTS.training


@dataclass(frozen=True, eq=False)
class Perceptron:
    """One hidden layer of rectifiers."""

    classes: np.ndarray
    hidden_weights: np.ndarray
    hidden_bias: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Perceptron:
        """Train several and set them side by side, which averages their scores."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        mean = features.mean(axis=0)
        scale = features.std(axis=0) + 1e-3
        # Few examples make few steps an epoch, and need more epochs.
        epochs = max(
            _TRAINING.min_epochs, min(_TRAINING.max_epochs, _TRAINING.n_examples_seen // len(features))
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            members = [
                MLPClassifier(
                    (_TRAINING.n_hidden,), alpha=_TRAINING.penalty, max_iter=epochs, random_state=seed
                ).fit((features - mean) / scale, labels)
                for seed in rng.integers(2**31, size=_TRAINING.n_networks)
            ]
        hidden = np.hstack([member.coefs_[0] for member in members]) / scale[:, None]
        hidden_bias = np.hstack([member.intercepts_[0] for member in members]) - mean @ hidden
        output = np.vstack([member.coefs_[1] for member in members])
        bias = np.sum([member.intercepts_[1] for member in members], axis=0)
        if len(bias) == 1:  # For two classes scikit-learn scores the second against the first.
            output = np.hstack([-output, output])
            bias = np.hstack([-bias, bias])
        return cls(members[0].classes_.astype(str), hidden, hidden_bias, output, bias)

    def predict(self, features: np.ndarray) -> np.ndarray:
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_bias, 0)
        return self.classes.astype(object)[(hidden @ self.output_weights + self.output_bias).argmax(axis=1)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy archive. Only an earlier one of these is replaced."""
        if Path(path).expanduser().exists():
            try:
                self.load(path)
            except InputError:
                raise InputError(
                    f"{path} exists and is not a saved classifier. Choose another path."
                ) from None
        with staged(path) as temporary, temporary.open("wb") as stream:
            np.savez(stream, morphology_format=FORMAT, **vars(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Perceptron:
        with (
            reading(path, "a saved morphology classifier") as found,
            np.load(found, allow_pickle=False) as saved,
        ):
            if saved["morphology_format"] > FORMAT:
                raise InputError(f"{path} was saved by a later spatialmodel. Upgrade this one.")
            return cls(*(saved[field.name] for field in fields(cls)))
