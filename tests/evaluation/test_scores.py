import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from edgeinfer.evaluation.scores import Confusion


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10_000), st.integers(2, 12), st.integers(1, 60))
def test_the_figures_are_scikit_learns(seed, classes, count):
    true, predicted = np.random.default_rng(seed).integers(classes, size=(2, count))
    confusion = Confusion.of(true, predicted, classes)
    labels = range(classes)
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        true, predicted, labels=labels, zero_division=np.nan
    )
    matrix = metrics.confusion_matrix(true, predicted, labels=labels)
    np.testing.assert_array_equal(confusion.matrix, matrix)
    np.testing.assert_array_equal(confusion.support, support)
    np.testing.assert_allclose(confusion.precision, precision)
    np.testing.assert_allclose(confusion.recall, recall)
    assert confusion.accuracy == pytest.approx(metrics.accuracy_score(true, predicted))
    assert confusion.balanced_accuracy == pytest.approx(np.nanmean(recall))


def test_no_answers_have_no_accuracy():
    confusion = Confusion.of([], [], 2)
    assert math.isnan(confusion.accuracy)
    assert math.isnan(confusion.balanced_accuracy)
