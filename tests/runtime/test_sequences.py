from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator

import edgeinfer as ei
from edgeinfer.graph.draft import Draft
from edgeinfer.graph.recurrent import expose_state
from edgeinfer.runtime import sequences
from tests.tiny_models import assemble, tensor

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.normal(size=shape).astype("f")


def recurrent(*operators, learned=False, lengths=False, opset=17, **attributes):
    """Stacked layers from x to y, both [time, batch, 3]."""
    draft, x = Draft(), "x"
    for n, operator in enumerate(operators):
        gates = {"RNN": 3, "GRU": 9, "LSTM": 12}[operator]
        more = ["", "x_lengths" if lengths else ""]
        if learned:  # spread over the batch, as PyTorch exports it
            shape = draft.add("Shape", f"shape{n}", x)
            size = draft.add("Mul", f"size{n}", shape, np.array([0, 1, 1]))
            size = draft.add("Add", f"one{n}", size, np.array([1, 0, 0]))
            more.append(draft.add("Expand", f"start{n}", noise(1, 1, 3), size))
        weights = noise(1, gates, 3), noise(1, gates, 3)
        x = draft.add(operator, f"layer{n}", x, *weights, *more, hidden_size=3, **attributes)
        x = draft.add("Reshape", f"flat{n}", x, np.array([0, -1, 3]))
    draft.add("Identity", "y", x)
    inputs = [tensor("x", "f", ["t", "b", 3]), *[tensor("x_lengths", "i4", ["b"])] * lengths]
    return assemble(draft, inputs, [tensor("y", "f", ["t", "b", 3])], opset=opset)


def summing(**options):
    draft = Draft()
    draft.add("Add", "next", "x", "total")
    inputs = [tensor(name, "f", ["b", 1]) for name in ("x", "total")]
    return assemble(draft, inputs, [tensor("next", "f", ["b", 1])], **options).SerializeToString()


def add(predictor, *values, **options):
    return predictor.run({"x": np.array(values, "f")[:, None]}, **options)["next"].ravel().tolist()


@pytest.fixture
def sums():
    return ei.Predictor(summing(), state={"total": "next"})


@cache
def loaded(operators, learned, opset=17):
    return ei.Predictor(recurrent(*operators, learned=learned, opset=opset).SerializeToString())


@given(
    st.sampled_from([("RNN",), ("GRU",), ("LSTM",), ("LSTM", "GRU")]),
    st.booleans(),
    st.lists(
        st.tuples(st.integers(1, 3), st.dictionaries(st.integers(0, 3), st.booleans(), min_size=1)),
        max_size=8,
    ),
)
def test_interleaved_pieces_equal_the_whole(operators, learned, calls):
    predictor, fed = loaded(operators, learned).clone(), {}
    for steps, batch in calls:
        resets = [reset or key not in fed for key, reset in batch.items()]
        x = noise(steps, len(batch), 3)
        y = predictor.run({"x": x}, key=list(batch), reset=resets)["y"]
        for row, (key, reset) in enumerate(zip(batch, resets, strict=True)):
            fed[key] = [*([] if reset else fed[key]), x[:, [row]]]
            whole = predictor.run({"x": np.concatenate(fed[key])})["y"]
            np.testing.assert_allclose(y[:, row], whole[-steps:, 0], atol=1e-4)


def test_an_old_opset_and_an_inner_layer():
    predictor, x = loaded(("LSTM",), True, 8), noise(4, 1, 3)
    predictor.run({"x": x[:2]}, key=0, reset=True)
    inner = predictor.run({"x": x[2:]}, ["flat0"], key=0)["flat0"]
    np.testing.assert_allclose(inner, predictor.run({"x": x})["y"][2:], atol=1e-5)


def test_batch_first_layout():
    # ONNX Runtime's CPU provider refuses this layout, so ONNX's reference runs it.
    model, x = recurrent("GRU", layout=1), noise(2, 4, 3)
    [whole] = ReferenceEvaluator(model).run(None, {"x": x})
    model = expose_state(model)
    name, state = model.graph.input[-1].name, np.zeros((2, 1, 3), "f")
    for piece in x[:, :1], x[:, 1:]:
        y, state = ReferenceEvaluator(model).run(None, {"x": piece, name: state})
    np.testing.assert_allclose(y, whole[:, 1:], atol=1e-5)


def test_ragged_pieces_may_be_empty():
    predictor = ei.Predictor(recurrent("LSTM", lengths=True, learned=True).SerializeToString())
    a, b = noise(4, 3), noise(3, 3)
    for n, pieces in enumerate([(a[:2], b[:0]), (a[:0], b[:1]), (a[2:], b[1:])]):
        y = predictor.run({"x": ei.Ragged.of(pieces)}, key=["a", "b"], reset=n == 0)["y"]
    whole = predictor.run({"x": ei.Ragged.of([a, b])})["y"]
    np.testing.assert_allclose(y[-1], [whole[3, 0], whole[2, 1]], atol=1e-5)


def test_padding_never_enters_the_state():
    model = recurrent("GRU")
    model.graph.input.append(tensor("x_lengths", "i4", ["b"]))
    x = ei.Ragged.of([noise(2, 3), noise(1, 3)])
    with pytest.raises(ei.InputError, match="padding"):
        ei.Predictor(model.SerializeToString()).run({"x": x}, key=[0, 1], reset=True)


def test_what_cannot_be_continued_says_so(color_model):
    backwards = ei.Predictor(recurrent("GRU", direction="reverse").SerializeToString())
    with pytest.raises(ei.ModelError, match="'layer0' is reverse"):
        backwards.run({"x": noise(2, 1, 3)}, key=0, reset=True)
    with pytest.raises(ei.ModelError, match="has no state"):
        ei.Predictor(color_model).run({"image": noise(1, 3, 8, 8)}, key=0)
    decoder = recurrent("GRU", "GRU")
    decoder.graph.node[0].output.append("encoded")
    decoder.graph.node[2].input.append("encoded")
    with pytest.raises(ei.ModelError, match="starts from the result"):
        expose_state(decoder)
    looped = recurrent("GRU")
    inner = helper.make_node("If", ["c"], ["z"], then_branch=looped.graph, else_branch=looped.graph)
    del looped.graph.node[:]
    looped.graph.node.append(inner)
    with pytest.raises(ei.ModelError, match="inside an If"):
        expose_state(looped)


def test_the_card_names_the_pairs_and_the_caller_the_start():
    predictor = ei.Predictor(summing(card={"state": {"total": "next"}}))
    predictor.run(
        {"x": np.ones((2, 1), "f"), "total": np.array([[10], [20]], "f")},
        key=["a", "b"],
        reset=True,
    )
    assert add(predictor, 1, 5, 2, key=["b", "c", "a"], reset=[False, True, False]) == [22, 5, 13]
    assert ei.Card.parse({"state": {"H": "h"}}, "card").state == {"H": "h"}
    with pytest.raises(ei.ConfigError, match="'nope' is no output"):
        ei.Predictor(summing(), state={"total": "nope"})


def test_state_outlives_failures_rebuilds_and_overwritten_views(sums):
    sums.run({"x": np.ones((1, 1), "f")}, key="a", reset=True, view=True)["next"][:] = 99
    for reset in False, True:
        with pytest.raises(ei.InputError, match="a key for each"):
            add(sums, 1, 2, key="a", reset=reset)
    sums.threads = 1
    assert add(sums, 1, key="a") == [2]
    with pytest.raises(ei.StateLostError, match="'a'"):
        add(sums.clone(), 1, key="a")


def test_state_outlives_a_killed_worker():
    x = noise(4, 1, 3)
    with ei.Predictor(recurrent("GRU").SerializeToString(), isolate=True) as predictor:
        whole = predictor.run({"x": x})["y"]
        predictor.run({"x": x[:2]}, key=0, reset=True)
        for session in predictor._supervisor._sessions.values():
            session.process.kill()
        with pytest.raises(ei.DeviceLostError):
            predictor.run({"x": x[2:]}, key=0)
        np.testing.assert_allclose(predictor.run({"x": x[2:]}, key=0)["y"], whole[2:], atol=1e-5)


def test_idle_state_is_dropped_and_never_zeroed(sums, monkeypatch):
    monkeypatch.setattr(sequences, "MAX_SEQUENCES", 2)
    add(sums, 1, 1, key=["a", "b"], reset=True)
    add(sums, 1, key="a")
    add(sums, 1, key="c", reset=True)
    with pytest.raises(ei.StateLostError, match="'b'"):
        add(sums, 1, 1, key=["a", "b"])
    assert add(sums, 1, key="a") == [3]
    later = sequences.monotonic() + sequences.MAX_IDLE_SECONDS + 1
    monkeypatch.setattr(sequences, "monotonic", lambda: later)
    with pytest.raises(ei.StateLostError):
        add(sums, 1, key="a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": ["a", "a"]}, "different key"),
        ({"key": [{}, {}]}, "hashable"),
        ({"key": [1, 2], "reset": [True]}, "for 2 key"),
        ({"reset": True}, "needs the key"),
        ({"key": [1, 2], "batch_size": 3}, "cannot pad"),
    ],
)
def test_wrong_keys_and_flags(sums, options, message):
    with pytest.raises(ei.EdgeInferError, match=message):
        add(sums, 1, 2, **options)
