import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import spatialmodel as sm
from spatialmodel.spatial.graph import sorted_rows
from spatialmodel.spatial.layout import Layout


def lattice(kind, side=12):
    row, column = np.divmod(np.arange(side * side), side)
    if kind == "square":
        return np.column_stack([column, row]).astype(float)
    return np.column_stack([column + row % 2 / 2, row * np.sqrt(3) / 2])


def unit_distance(points):
    return np.isclose(cdist(points, points), 1)


def adjacency(points, sections=None):
    return Layout.of(points, sections).graph.toarray() > 0


def moved(points, scale, angle, shift):
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return points @ rotation * scale + shift


@given(
    kind=st.sampled_from(["square", "hexagonal"]),
    side=st.integers(3, 12),
    scale=st.sampled_from([1, 137.4, 0.001]),
    angle=st.floats(0, 6.3),
    shift=st.sampled_from([0, 1e7, -500]),
)
def test_a_lattice_has_the_same_graph_in_any_frame(kind, side, scale, angle, shift):
    points = lattice(kind, side)
    np.testing.assert_array_equal(adjacency(moved(points, scale, angle, shift)), unit_distance(points))


@pytest.mark.parametrize("kind", ["square", "hexagonal"])
def test_rounded_coordinates(kind):
    points = lattice(kind)
    layout = Layout.of(np.rint(moved(points, 13.4, 0.3, 0)))
    np.testing.assert_array_equal(layout.graph.toarray() > 0, unit_distance(points))
    assert layout.spacings[0] == (pytest.approx(13.4, rel=0.02), kind)


@given(seed=st.integers(0, 100))
def test_jittered_squares_keep_four_neighbours(seed):
    points = lattice("square")
    jittered = points + np.random.default_rng(seed).uniform(-0.1, 0.1, points.shape)
    np.testing.assert_array_equal(adjacency(jittered), unit_distance(points))


@pytest.mark.parametrize("name", ["her2_A1", "her2_B1", "her2_C1", "her2_H1", "st_breast_layer2"])
def test_real_square_arrays_have_four_neighbours(section, name):
    degrees = adjacency(section(name).obsm["spatial"]).sum(axis=1)
    assert degrees.max() == np.median(degrees) == 4


@pytest.mark.parametrize("kind", ["square", "hexagonal"])
def test_one_close_pair_leaves_the_rest_unchanged(kind):
    points = lattice(kind)
    graph = adjacency(np.vstack([points, points[65] + [0.1, 0]]))
    np.testing.assert_array_equal(graph[:-1, :-1], unit_distance(points))
    assert graph[-1, 65]


@given(seed=st.integers(0, 100), scale=st.sampled_from([0.001, 137.4]), angle=st.floats(0, 6.3))
def test_irregular_graphs_ignore_frame_and_row_order(seed, scale, angle):
    rng = np.random.default_rng(seed)
    points, order = rng.random((200, 2)), rng.permutation(200)
    expected = adjacency(points)[np.ix_(order, order)]
    np.testing.assert_array_equal(adjacency(moved(points[order], scale, angle, 5)), expected)


def test_no_edge_crosses_a_hole_or_joins_two_pieces():
    points = np.random.default_rng(0).uniform(-20, 20, (1500, 2))
    points = points[np.linalg.norm(points, axis=1) > 6]
    points = np.vstack([points, points[:3] / 40 + [28, 0], [[0, 0]]])
    graph = adjacency(points)
    assert (graph == graph.T).all()
    assert cdist(points, points)[graph].max() < 5
    assert sorted(np.bincount(connected_components(graph)[1])) == [1, 3, len(points) - 4]


@pytest.mark.parametrize(("gap", "pieces"), [(1, 1), (20, 3)])
def test_a_stack_is_joined_only_where_its_planes_touch(gap, pieces):
    points = np.vstack([np.column_stack([lattice("square", 8), np.full(64, z * gap)]) for z in range(3)])
    graph = adjacency(points)
    np.testing.assert_array_equal(graph, unit_distance(points))
    assert connected_components(graph)[0] == pieces


def test_duplicates_join_each_other_and_share_neighbours():
    points = lattice("hexagonal")
    points = np.vstack([points, points[[50, 50, 51]]])
    expected = (cdist(points, points) < 1.01) & ~np.eye(len(points), dtype=bool)
    np.testing.assert_array_equal(adjacency(points), expected)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_tiny_sections_are_complete_graphs(n):
    points = np.array([[0, 0], [1, 0.2], [0.1, 1.5]])[:n]
    np.testing.assert_array_equal(adjacency(points), ~np.eye(n, dtype=bool))


def test_sections_have_their_own_spacing_and_no_edge_between_them():
    points = lattice("square")
    sections = np.repeat(["a", "b"], len(points))
    layout = Layout.of(np.vstack([points, points * 10]), sections)
    np.testing.assert_allclose(layout.pitch, [1, 10])
    np.testing.assert_array_equal(layout.graph.toarray() > 0, np.kron(np.eye(2), unit_distance(points)) > 0)


def test_a_stored_graph_is_made_symmetric():
    directed = sp.csr_matrix(np.array([[1, 1, 0], [0, 0, 0.5], [0, 0, 0]]))
    data = anndata.AnnData(np.ones((3, 1)), obsm={"spatial": np.eye(3)[:, :2]}, obsp={"given": directed})
    view = sm.profiles.Geospatial("given").extract(sm.Tissue.of(data), sm.Runtime.create())
    np.testing.assert_array_equal(view.value.graph.toarray(), [[0, 1, 0], [1, 0, 1], [0, 1, 0]])


@given(st.integers(0, 999), st.integers(1, 200), st.integers(1, 3), st.sampled_from([2, 30, 10**9]))
def test_rows_are_sorted_as_by_lexsort(seed, n, n_columns, n_values):
    keys = np.random.default_rng(seed).integers(n_values, size=(n, n_columns)).astype(float)
    np.testing.assert_array_equal(sorted_rows(keys), np.lexsort(keys.T))
