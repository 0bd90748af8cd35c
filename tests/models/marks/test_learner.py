"""Learning from marks on arrays."""

import numpy as np
import pytest

import spatialmodel as sm


@pytest.fixture(scope="module")
def section():
    data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    data.obs["in_tissue"] = np.arange(400) > 0
    return data


@pytest.fixture(scope="module")
def learner(section):
    return sm.models.MarkClassifier().learner(sm.Tissue.of(section))


@pytest.fixture(scope="module")
def truth(section):
    return section.obs["true_domain"].cat.codes.to_numpy()


ROWS = np.random.default_rng(0).choice(np.arange(1, 400), 30, replace=False)


def test_a_few_marks_give_the_simulated_domains(learner, truth):
    lesson = learner.learn(ROWS, truth[ROWS], 4)
    probability = lesson.predict()
    assert np.isnan(probability[0]).all()
    assert (probability[1:].argmax(axis=1) == truth[1:]).mean() > 0.97
    assert (probability[1:, 3] == 0).all()
    assert (probability[ROWS, truth[ROWS]] == 1).all()
    np.testing.assert_allclose(lesson.predict([7, 0, 3]), probability[[7, 0, 3]], atol=1e-4)


def test_questions_leave_out_marked_skipped_and_empty_rows(learner, truth):
    lesson = learner.learn(ROWS, truth[ROWS], 3)
    skipped = lesson.questions(5)
    assert sorted(lesson.questions(400, skipped)) == sorted(set(range(1, 400)) - {*ROWS, *skipped})
    assert set(truth[learner.first_questions(5)]) == {0, 1, 2}


def test_a_wrong_mark_is_doubted(learner, truth):
    codes = truth[ROWS].copy()
    codes[1] = (codes[1] + 1) % 3  # The first mark lies on a border.
    doubted = learner.learn(ROWS, codes, 3).doubted
    assert (doubted.rows.tolist(), doubted.codes.tolist()) == ([ROWS[1]], [truth[ROWS[1]]])


@pytest.mark.parametrize(
    ("rows", "codes", "cause"),
    [
        ([1, 2], [0, 0], "two classes"),
        ([0, 2], [0, 1], "two classes"),
        ([1, 1, 2], [0, 1, 1], "Row 1 is marked as two"),
        ([1, 400], [0, 1], "rows below 400"),
    ],
)
def test_bad_marks_are_refused(learner, rows, codes, cause):
    with pytest.raises(sm.InputError, match=cause):
        learner.learn(rows, codes, 2)


def test_the_only_mark_or_stroke_of_a_class_is_not_doubted(learner, truth):
    rows = np.r_[ROWS[truth[ROWS] != 2], np.flatnonzero(truth == 2)[-12:]]
    assert len(learner.learn(rows, truth[rows], 3).doubted.rows) == 0


@pytest.mark.parametrize("unmarked", range(3))
def test_the_first_question_is_in_tissue_that_is_like_nothing_marked(learner, truth, unmarked):
    rows = ROWS[truth[ROWS] != unmarked]
    assert truth[learner.learn(rows, truth[rows], 3).questions(1)] == [unmarked]


def test_the_order_of_the_marks_and_repeats_change_nothing(learner, truth):
    again = np.r_[ROWS[::-1], ROWS[:3]]
    one, other = (learner.learn(rows, truth[rows], 3).predict() for rows in (ROWS, again))
    np.testing.assert_array_equal(one, other)


def test_sites_of_a_large_section_give_the_same_domains(section, truth):
    coarse = sm.models.MarkClassifier(preset={"large_section": 100}).learner(sm.Tissue.of(section))
    assert len(coarse.sources.smooth.sections) < 150
    labels = coarse.learn(ROWS, truth[ROWS], 3).predict()[1:].argmax(axis=1)
    assert (labels == truth[1:]).mean() > 0.9


@pytest.mark.parametrize(
    ("counts", "is_estimated"), [((5, 5, 5), False), ((2, 2, 40), False), ((1, 15, 15), True)]
)
def test_the_accuracy_needs_enough_marks_in_all_and_in_most_classes(learner, truth, counts, is_estimated):
    mixed = np.random.default_rng(0).permutation(np.arange(1, 400))
    rows = np.concatenate([mixed[truth[mixed] == code][:count] for code, count in enumerate(counts)])
    assert np.isfinite(learner.learn(rows, truth[rows], 3).accuracy) == is_estimated
