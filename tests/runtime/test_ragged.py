import numpy as np
import pytest

import edgeinfer as ei
from edgeinfer.graph.draft import Draft
from tests.tiny_models import assemble, tensor

VALUES = np.array([1, 2, 3], "f")
RAGGED = ei.Ragged(VALUES, [0, 2, 2, 3])


def bound(inputs, **model):
    """What a model with these inputs receives."""
    draft = Draft()
    outputs = [tensor(draft.add("Identity", f"{k}.", k), *form) for k, form in model.items()]
    proto = assemble(draft, [tensor(k, *form) for k, form in model.items()], outputs)
    return [x.tolist() for x in ei.Predictor(proto.SerializeToString()).run(inputs).values()]


def test_offsets():
    model = {"x": ("f", ["n"]), "x_offsets": ("i4", ["b"])}
    assert bound({"x": RAGGED}, **model) == [[1, 2, 3], [0, 2, 2, 3]]
    assert bound({"x": ei.Ragged(VALUES[:0], [0, 0])}, **model) == [[], [0, 0]]
    with pytest.raises(ei.InputError, match="given twice"):
        bound({"x": RAGGED, "x_offsets": np.array([0, 3], "i4")}, **model)


def test_levels():
    levels = [[0, 1, 3], [0, 1, 1, 3]]
    model = {"x": ("f", ["n"]), "x_offsets_0": ("i8", ["a"]), "x_offsets_1": ("i8", ["b"])}
    assert bound({"x": ei.Ragged(VALUES, levels)}, **model)[1:] == levels


def test_padding():
    assert bound({"x": RAGGED}, x=("f", ["b", "t"]), x_lengths=("i8", ["b"])) == [
        [[1, 2], [0, 0], [3, 0]],
        [2, 0, 1],
    ]
    mask = bound({"x": RAGGED}, x=("f", ["b", 3]), attention_mask=("i8", ["b", 3]))[1]
    assert mask == [[1, 1, 0], [0, 0, 0], [1, 0, 0]]


def test_what_does_not_bind():
    with pytest.raises(ei.InputError, match="no input x_offsets"):
        bound({"x": RAGGED}, x=("f", ["b", "t"]))
    with pytest.raises(ei.InputError, match="2 steps"):
        bound({"x": RAGGED}, x=("f", ["b", 1]), x_mask=("?", ["b", 1]))
    form, other = ("f", ["b", "t"]), ei.Ragged(VALUES, [0, 1, 2, 3])
    with pytest.raises(ei.InputError, match="other lengths"):
        bound({"x": RAGGED, "y": other}, x=form, y=form, lengths=("i8", ["b"]))


@pytest.mark.parametrize(
    "offsets", [[1, 3], [0, 2], [0, 2, 1, 3], [0.0, 3.0], [0], 3, [[0, 2], [0, 3]], [0, [3]], "03"]
)
def test_wrong_offsets(offsets):
    with pytest.raises(ei.InputError, match="offsets"):
        ei.Ragged(VALUES, offsets)
