"""Turns groups, covariates and contrasts into regressions."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...spatial.patches import summing
from .regression import Grid, Regression


class Design(NamedTuple):
    """Each location's group and stratum. The locations of a stratum have the same covariates."""

    group: np.ndarray
    stratum: np.ndarray
    #: By stratum: its level of the factor that has most, such as the section, and its other covariates.
    baseline: np.ndarray
    covariates: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, group: np.ndarray, covariates: pd.DataFrame, sizes: np.ndarray) -> "Design":
        """`covariates` has categorical and numeric columns, or none."""
        stratum = np.zeros(len(group), np.int64)
        for _, column in covariates.items():
            codes, levels = pd.factorize(column)
            stratum = pd.factorize(stratum * len(levels) + codes)[0]
        examples = covariates.iloc[np.unique(stratum, return_index=True)[1]]
        n_levels = examples.select_dtypes("category").nunique()
        baseline = np.zeros(len(examples), np.int64)
        if len(n_levels):
            baseline = examples[n_levels.idxmax()].cat.codes.to_numpy()
            examples = examples.drop(columns=n_levels.idxmax())
        return cls(group, stratum, baseline, design_matrix(examples)[:, 1:], Grid.of(sizes, len(examples)))

    def regression(self, side: np.ndarray) -> Regression | None:
        """Covariates and each location's `side`. None if the covariates already tell the sides apart."""
        cell, level, baseline, covariates = self._cells(side)
        design = np.column_stack([covariates, level])
        kept = _beyond_baselines(design, baseline)
        return Regression.of(baseline, design[:, kept], cell, self.grid) if kept[-1] else None

    def all_groups(self) -> Regression:
        """Covariates and a mean for every group: the model whose residuals show spatial correlation."""
        present = np.unique(self.group)
        return self.by_group(np.arange(present[-1] + 1)[:, None] == present[1:])

    def by_group(self, columns: np.ndarray) -> Regression:
        """Covariates and further `columns`, which have a row for each group."""
        cell, level, baseline, covariates = self._cells(self.group)
        design = np.column_stack([covariates, columns[level]])
        return Regression.of(baseline, design[:, _beyond_baselines(design, baseline)], cell, self.grid)

    def _cells(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Cross `level` and strata: each location's cell, and each cell's level, baseline and covariates."""
        cell = np.full(len(level), -1)
        used = level >= 0
        n_strata = len(self.covariates)
        cell[used], codes = pd.factorize(
            level[used].astype(np.int64) * n_strata + self.stratum[used], sort=True
        )
        level, stratum = np.divmod(codes, n_strata)
        baseline = np.unique(self.baseline[stratum], return_inverse=True)[1]
        return cell, level, baseline, self.covariates[stratum]


def _beyond_baselines(design: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Mark the columns that are no combination of the baselines and of earlier columns."""
    centred = _centred(design, baseline, np.ones(len(design)))
    varies = np.sum(centred**2, axis=0) > 1e-9 * np.sum(design**2, axis=0)
    return independent_columns(centred * varies)


def _centred(design: np.ndarray, baseline: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means = summing(baseline) @ (weights[:, None] * design) / np.bincount(baseline, weights)[:, None]
    return design - means[baseline]


def crossed(sections: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the pairs of section and group that occur. Return each location's, and each pair's section."""
    n_groups = groups.max() + 1
    pairs, pair = np.unique(sections.astype(np.int64) * n_groups + groups, return_inverse=True)
    return pair, pairs // n_groups


def design_matrix(covariates: pd.DataFrame) -> np.ndarray:
    """An intercept, an indicator for each later level of a categorical, and standardised numbers."""
    columns = [np.ones((len(covariates), 1))]
    for _, column in covariates.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            columns.append(pd.get_dummies(column, drop_first=True).to_numpy(float))
        else:
            values = column.to_numpy(float)[:, None]
            columns.append((values - values.mean()) / (values.std() or 1))
    return np.hstack(columns)


def padding(condition: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Half a count for each end of a `condition` that runs from 0 to 1, shared among samples by their size.

    It keeps the effect finite where one side has no count.
    """
    ends = np.array([condition, 1 - condition]) * sizes
    return 0.5 * (ends / ends.sum(axis=1, keepdims=True)).sum(axis=0)


def independent_columns(matrix: np.ndarray) -> np.ndarray:
    """Mark the columns that are no combination of earlier ones."""
    gram = matrix.T @ matrix
    kept = np.zeros(matrix.shape[1], bool)
    for j, length in enumerate(gram.diagonal().copy()):
        if gram[j, j] > 1e-9 * length:
            kept[j] = True
            gram -= np.outer(gram[j], gram[j]) / gram[j, j]
    return kept


def influence(regression: Regression, weights: np.ndarray) -> np.ndarray:
    """How far the tested coefficient moves with each location's relative residual, under `weights`."""
    cell = regression.cell
    by_cell = np.bincount(cell[cell >= 0], weights[cell >= 0])
    design = _centred(regression.design, regression.baseline, by_cell)
    direction = np.linalg.solve(design.T * by_cell @ design, np.eye(design.shape[1])[-1])
    return np.where(cell >= 0, weights * (design @ direction)[cell], 0)
