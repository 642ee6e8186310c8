import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.errors import ConfigError, InputError, ModelError
from edgeinfer.vision import Guess, Origin, Quantization, Scoring, probabilities, top_k

ABC = ("a", "b", "c")
ORIGIN = Origin("cat.jpg", 2, 1.5, region="door")


def test_logits_and_their_softmax_twin_agree():
    expected = np.array([[0.2, 0.5, 0.3]], np.float32)
    logits = (np.log(expected) + 9).reshape(1, 3, 1, 1)
    np.testing.assert_allclose(probabilities(logits, Scoring(ABC)), expected, 1e-5)
    np.testing.assert_array_equal(probabilities(expected, Scoring(ABC, "none")), expected)


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=3, max_size=3))
def test_any_finite_logits_give_probabilities(logits):
    assert probabilities(np.array([logits]), Scoring(ABC)).sum() == pytest.approx(1)
    each = probabilities(np.array([logits]), Scoring(ABC, "sigmoid"))
    assert each.dtype == np.float32
    np.testing.assert_allclose(each[0], (1 + np.tanh(np.array(logits) / 2)) / 2, atol=1e-6)


def test_quantised_output_does_not_wrap():
    scoring = Scoring(ABC, "none", Quantization(1 / 256, -128))
    output = np.array([[-128, 0, 127]], np.int8)
    assert probabilities(output, scoring).tolist() == [[0, 0.5, 255 / 256]]


@pytest.mark.parametrize("shape", [(1,), (1, 1)])
@pytest.mark.parametrize(
    ("activation", "value"), [("none", 0.8), ("sigmoid", np.log(4)), ("softmax", np.log(4))]
)
def test_binary_score(shape, activation, value):
    scores = probabilities(np.full(shape, value), Scoring(("no", "yes"), activation))
    np.testing.assert_allclose(scores, [[0.2, 0.8]], 1e-5)


@pytest.mark.parametrize("activation", ["softmax", "sigmoid", "none"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_row_fails_alone(activation, value):
    bad, good = probabilities(np.array([[0, value, 0], [0, 0, 1]]), Scoring(ABC, activation))
    assert top_k(good, ABC, ORIGIN).top[0].label == "c"
    with pytest.raises(InputError, match=r"cat\.jpg: .*NaN"):
        top_k(bad, ABC, ORIGIN)


@pytest.mark.parametrize(("outputs", "labels"), [(1001, 1000), (1000, 1001)])
def test_counts_must_match(outputs, labels):
    with pytest.raises(ModelError, match=f"{outputs} scores.*{labels} labels"):
        probabilities(np.zeros((1, outputs)), Scoring(("x",) * labels))


@given(st.lists(st.sampled_from([0, 0.25, 0.5]), min_size=1, max_size=40), st.integers(1, 8))
def test_best_first_then_lowest_index(scores, k):
    labels = tuple(map(str, range(len(scores))))
    order = sorted(range(len(scores)), key=lambda index: -scores[index])[:k]
    expected = tuple(Guess(index, str(index), scores[index]) for index in order)
    assert top_k(np.array(scores), labels, ORIGIN, k).top == expected


def test_prediction():
    row = np.array([0.25, 0.5, 0.25], np.float32)
    prediction = top_k(row, ("in|out", "tabby, tabby cat", "c"), ORIGIN)
    row[:] = 0
    assert prediction.scores.tolist() == [0.25, 0.5, 0.25]
    assert str(prediction) == r"tabby, tabby cat|in\|out|c"
    assert repr(prediction) == "<Prediction for 'cat.jpg': 'tabby, tabby cat' 0.500>"
    assert (prediction.number, prediction.region, prediction.reused) == (2, "door", False)
    with pytest.raises(ConfigError, match="at least 1"):
        top_k(row, ABC, ORIGIN, 0)
