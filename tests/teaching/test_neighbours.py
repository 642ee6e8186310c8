"""The quick searches give what comparing every pair gives."""

import numpy as np
import pytest

from edgeinfer.teaching.neighbours import Points


def points(seed, count=400):
    """Lone ones, bursts and a slow drift, shuffled."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(count // 3, 96))
    bursts = centres[random.geometric(0.05, count) % len(centres)]
    drift = random.normal(0, 0.08, (100, 96)).cumsum(axis=0)
    vectors = np.vstack([bursts + random.normal(0, 0.075, bursts.shape), drift, centres])
    return random.permutation(vectors).astype(np.float32)


def all_distances(vectors):
    return np.array([np.square(vectors - one).sum(axis=1) for one in vectors])


@pytest.mark.parametrize("seed", range(3))
def test_groups_are_the_chains_of_near_pairs(seed):
    vectors = points(seed)
    expected = np.arange(len(vectors))
    for one, other in np.argwhere(all_distances(vectors) < 1):
        pair = expected[[one, other]]
        expected[expected == pair.min()] = pair.max()
    groups = np.arange(len(vectors))
    Points(vectors).join(groups, 1)
    assert groups.tolist() == expected.tolist()
    assert 10 < len(set(groups)) < len(vectors) / 2


def test_the_loosest_is_the_farthest_from_its_nearest():
    vectors = points(0)
    distances = all_distances(vectors)
    np.fill_diagonal(distances, np.inf)
    loosest = Points(vectors).loosest(np.arange(len(vectors)))
    assert loosest == pytest.approx(distances.min(axis=1).max(), rel=1e-4)
