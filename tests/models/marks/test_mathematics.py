"""The process, the discriminant and the thinning of strokes, against direct calculations."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from spatialmodel.models.marks import MarkDefaults
from spatialmodel.models.marks.discriminant import Discriminant
from spatialmodel.models.marks.process import Covariance, left_out, weigh
from spatialmodel.models.marks.sources import EXPRESSION, POSITION, Points, Source
from spatialmodel.models.marks.strokes import find_strokes, thin

OWN = Source(EXPRESSION, 0)
PLACE = Source(POSITION, 0)


def test_sections_share_expression_in_part_and_position_not_at_all():
    values, places = np.random.default_rng(0).normal(size=(2, 300, 3)).astype(np.float32)
    points = Points({OWN: values, PLACE: places}, np.arange(300) % 2)
    same = points.sections[:, None] == points.sections
    expected = 2 * np.exp(-cdist(values, values)) * np.where(same, 1, 0.8)
    expected += 3 * np.exp(-cdist(places, places)) * same
    covariance = Covariance({OWN: 2, PLACE: 3}, within_section=0.25)
    np.testing.assert_allclose(covariance.among(points), expected, atol=1e-6)
    np.testing.assert_allclose(covariance.times(points, points, np.eye(300)), expected, atol=0.01)


def test_leaving_out_a_stroke_equals_a_fit_without_it():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12, 2))
    covariance = np.exp(-cdist(points, points)) + 0.1 * np.eye(12)
    targets = rng.normal(size=(12, 3))
    strokes = np.array([0, 1, 1, 2, 3, 3, 3, 4, 1, 5, 6, 7])
    found = left_out(np.linalg.inv(covariance), targets, strokes)
    for stroke in range(8):
        rest = strokes != stroke
        expected = covariance[~rest][:, rest] @ np.linalg.solve(covariance[rest][:, rest], targets[rest])
        np.testing.assert_allclose(found[~rest], expected)


def test_the_weights_are_the_posterior_mode():
    telling, useless = np.random.default_rng(0).normal(size=(2, 40, 1))
    parts = np.array([*(np.exp(-cdist(own, own)) for own in (telling, useless)), 0.1 * np.eye(40)])
    contrast = np.sign(telling[:, 0]) / 2

    def cost(logs):
        covariance = np.exp(logs[3]) * (np.tensordot(np.exp(logs[:3]), parts, 1) + 1)
        return logs[:3] @ logs[:3] / 2 - multivariate_normal(cov=covariance).logpdf(contrast)

    found = weigh(parts, np.column_stack([contrast, -contrast]), spread=1)
    np.testing.assert_allclose(found, np.exp(minimize(cost, np.zeros(4)).x[:3]), rtol=0.1)
    assert found[0] > 10 * found[1]


def test_with_every_class_known_the_discriminant_is_fishers():
    rng = np.random.default_rng(0)
    codes = np.arange(300) % 3
    values = (rng.normal(size=(3, 4))[codes] + rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4))).astype(
        "f4"
    )
    points = Points({OWN: values}, np.zeros(300, int))
    plain = replace(MarkDefaults(), expression_power=1, ridge=1e-9, share_power=0)
    found = Discriminant.of(points, np.zeros((300, 3)), codes, np.zeros(1), plain)(points)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(values, codes).predict_proba(values)
    np.testing.assert_allclose(softmax(found, axis=1), expected, atol=1e-3)


def test_strokes_are_neighbours_of_one_class_and_thinning_keeps_every_click():
    line = sp.csr_array(sp.diags_array([np.ones(199)] * 2, offsets=[-1, 1]))
    rows = np.r_[0:120, 120:180, 190, 195]
    codes = np.r_[[0] * 120, [1] * 60, 1, 2]
    strokes = find_strokes(rows, codes, line)
    assert np.bincount(strokes).tolist() == [120, 60, 1, 1]
    assert np.bincount(strokes[thin(strokes, codes, 14)]).tolist() == [8, 4, 1, 1]
