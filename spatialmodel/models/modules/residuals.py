"""What a fit leaves unexplained, pooled in space: how sure a gene's membership is, and a module's map."""

import numpy as np
from scipy import sparse

from ...core.runtime import Runtime
from ...spatial.patches import indicator
from .factorization import Factorization
from .frame import Frame


class PooledResiduals:
    """The counts and the maps, in units of each location's noise, shared among the nodes of a grid."""

    def __init__(self, state: Factorization) -> None:
        frame = state.workspace.frame
        scaled = state.scaled
        self.state = state
        grid = state.defaults.grid
        self.cell = max(grid.pooling_cell, frame.cell_for(0, grid.residual_nodes))
        pooling = frame.pooling(self.cell)
        self.pooling = pooling[:, pooling.sum(axis=0) > 0]
        mass = self.pooling.sum(axis=0)
        section = np.rint(self.pooling.T @ frame.section / mass).astype(int)
        centres = self.pooling.T @ frame.points / mass[:, None]
        self.nodes = Frame(centres, section, np.ones(len(mass), bool), grid)
        root = np.sqrt(state.backend.numpy(state.location_precision))
        #: Locations × factors, with the errors in depth as a last column.
        self.maps = state.backend.numpy(state.maps_with_depth).T * root[:, None]
        weighted = sparse.diags_array(root) @ self.pooling
        #: Nodes × genes.
        self.counts = -(weighted.T @ indicator(scaled.sections)) @ scaled.offsets
        for part in Runtime.current().threads(
            lambda span: (weighted[span].T.tocsr() @ scaled.block(span)).tocoo(), scaled.spans
        ):
            self.counts[part.row, part.col] += part.data

    def variance_inflation(self) -> np.ndarray:
        """Factors × genes: how many times a loading's variance exceeds that under independent residuals.

        A gene with a smooth field of its own follows any smooth map somewhat, by chance. Each gene's residual
        covariance is taken as white noise plus one pooling kernel for each doubling of the scale, with
        non-negative weights that are fitted by least squares. The sandwich formula does the rest.
        """
        state = self.state
        n, n_columns = self.maps.shape
        inverse_root = _inverse_root(self.maps.T @ self.maps)
        # An orthonormal basis of the maps, at the nodes. Residuals are what lies at right angles to it.
        basis = self.pooling.T @ self.maps @ inverse_root
        cross, squares, _ = state.sums_by_gene()
        scores = cross @ inverse_root
        residuals = self.counts - basis @ scores.T
        overlap = self.pooling.T @ self.pooling
        coarser = self._coarser_poolings()

        # The Frobenius products of the kernels, among themselves and with each gene's r·rᵀ. White is first.
        products = np.empty((len(coarser) + 1,) * 2)
        products[0, 0] = max(n - n_columns, 1)
        observed = [squares - np.sum(scores**2, axis=1)]
        for row, left in enumerate(coarser, 1):
            observed.append(np.sum((left.T @ residuals) ** 2, axis=0))
            left_basis = left.T @ basis
            products[0, row] = products[row, 0] = (left.T @ overlap @ left).trace() - np.sum(left_basis**2)
            for column, right in enumerate(coarser, 1):
                right_basis = right.T @ basis
                shared = left.T @ overlap @ right
                products[row, column] = (
                    shared.power(2).sum()
                    - 2 * np.sum(left_basis * (shared @ right_basis))
                    + np.sum((left_basis.T @ left_basis) * (right_basis.T @ right_basis))
                )
        weights = _nonnegative_solve(products, np.array(observed), state.defaults.covariance_rounds)

        maps = self.maps[:, : len(state.rows)]
        pooled = self.pooling.T @ maps
        energy = np.maximum(np.sum(maps**2, axis=0), 1e-300)
        seen = np.array([energy, *(np.sum((pooling.T @ pooled) ** 2, axis=0) for pooling in coarser)])
        return np.maximum((seen / energy).T @ weights * state.gene_precision, 1)

    def reproducibility(self) -> np.ndarray:
        """For each factor, the cosine between the loadings that two halves of the tissue give it.

        The tissue is cut along a straight line, with half of the map's variance on each side. The result is
        the mean over several directions of that line.
        """
        state = self.state
        pooled = self.pooling.T @ self.maps
        maps = pooled[:, : len(state.rows)]
        loadings = state.loadings_with_depth

        def with_residuals(part: np.ndarray) -> np.ndarray:
            return part.T @ self.counts - part.T @ pooled @ loadings

        whole = with_residuals(maps)
        cosines = []
        n_cuts = state.defaults.n_cuts
        for angle in np.arange(n_cuts) * np.pi / n_cuts:
            order = np.argsort(self.nodes.points[:, :2] @ [np.cos(angle), np.sin(angle)])
            variance = maps[order] ** 2
            is_first = np.empty(maps.shape, bool)
            is_first[order] = np.cumsum(variance, axis=0) - variance / 2 < variance.sum(axis=0) / 2
            halves = []
            first = with_residuals(maps * is_first)
            for is_in, products in (is_first, first), (~is_first, whole - first):
                change = products / np.maximum(np.sum(maps**2, axis=0, where=is_in), 1e-300)[:, None]
                own = (state.loadings + change) * np.sqrt(state.gene_precision)
                halves.append(own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-300))
            cosines.append(np.sum(halves[0] * halves[1], axis=1))
        return np.clip(np.mean(cosines, axis=0), 0, 1)

    def _coarser_poolings(self) -> list[sparse.csr_array]:
        """Nodes × coarser nodes, for each doubling of the cell, beginning with the nodes themselves."""
        poolings = [sparse.eye_array(len(self.nodes.points), format="csr")]
        cell = 2 * self.cell
        while cell < np.abs(self.nodes.points).max():
            poolings.append(self.nodes.pooling(cell))
            cell *= 2
        return poolings


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """R with Rᵀ·matrix·R the identity, but for directions that have no variance."""
    size = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    values, vectors = np.linalg.eigh(matrix / np.outer(size, size))
    kept = values > 1e-8
    return vectors[:, kept] / np.sqrt(values[kept]) / size[:, None]


def _nonnegative_solve(products: np.ndarray, observed: np.ndarray, n_rounds: int) -> np.ndarray:
    """Solve the normal equations for each column of `observed` by coordinate descent, staying above 0."""
    solution = np.zeros_like(observed)
    for _ in range(n_rounds):
        for index, row in enumerate(products):
            step = (observed[index] - row @ solution) / max(row[index], 1e-9)
            solution[index] = np.maximum(solution[index] + step, 0)
    return solution
