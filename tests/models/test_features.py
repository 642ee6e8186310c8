"""Where the pooled features are found, in the forms that exporters give a head."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from PIL import Image

import edgeinfer as ei
from edgeinfer.graph.draft import Draft
from tests.tiny_models import assemble, run, tensor

CARD = {"mean": [0], "std": [1]}
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def body():
    draft = Draft()
    conv = draft.add("Conv", "conv", "image", weights(6, 3, 3, 3), kernel_shape=[3, 3])
    draft.add("Relu", "map", conv)
    flat = draft.add("Reshape", "flat", "map", np.array([0, 6, 36]))
    draft.add("Transpose", "tokens", flat, perm=[0, 2, 1])
    return draft


def pooled(draft):
    return draft.add("Flatten", "pooled", draft.add("GlobalAveragePool", "pool", "map"))


def class_token(draft):
    mixed = draft.add("MatMul", "mixed", "tokens", weights(6, 6))
    normed = draft.add("LayerNormalization", "normed", mixed, weights(6))
    return draft.add("Gather", "token", normed, np.array(0), axis=1)


def spelt_out_norm(draft):
    """Its means are no pooling."""
    x = pooled(draft)
    centred = draft.add("Sub", "centred", x, draft.add("ReduceMean", "mean", x, axes=[1]))
    variance = draft.add("ReduceMean", "var", draft.add("Mul", "sq", centred, centred), axes=[1])
    return draft.add("Div", "normed", centred, draft.add("Sqrt", "std", variance))


def mean_token(draft):
    return draft.add("ReduceMean", "mean", "tokens", axes=[1], keepdims=0)


def save(path, draft, outputs, card=CARD, opset=17):
    ports = [tensor(name, "float32", ["n", *shape]) for name, shape in outputs.items()]
    image = tensor("image", "float32", ["n", 3, 8, 8])
    onnx.save(assemble(draft, [image], ports, card=card, opset=opset), path)
    return path


def unit_value(draft, name, tmp_path):
    feed = PIXELS.transpose(2, 0, 1)[None] / np.float32(255)
    value = run(str(save(tmp_path / "plain.onnx", draft, {name: [6]})), feed)[0]
    return value / np.linalg.norm(value)


def with_head(draft, features):
    hidden = draft.add("Relu", "relu", draft.add("MatMul", "hidden", features, weights(6, 9)))
    draft.add("Softmax", "out", draft.add("MatMul", "logits", hidden, weights(9, 4)))
    return draft


@pytest.mark.parametrize("pooling", [pooled, class_token, spelt_out_norm, mean_token])
@pytest.mark.parametrize("has_head", [True, False])
def test_the_features_are_what_follows_the_pooling(tmp_path, pooling, has_head):
    draft = body()
    features = pooling(draft)
    expected = unit_value(draft, features, tmp_path)
    if has_head:
        path = save(tmp_path / "m.onnx", with_head(draft, features), {"out": [4]})
    else:
        path = save(tmp_path / "m.onnx", draft, {features: [6]})
    assert ei.Classifier(path).embed(PIXELS) == pytest.approx(expected, abs=1e-5)


def test_a_dynamically_quantised_head_gives_floats(tmp_path):
    draft = body()
    expected = unit_value(draft, pooled(draft), tmp_path)
    path = save(tmp_path / "m.onnx", with_head(draft, "pooled"), {"out": [4]})
    quantize_dynamic(path, tmp_path / "q.onnx", op_types_to_quantize=["MatMul"])
    vector = ei.Classifier(tmp_path / "q.onnx", card=CARD).embed(PIXELS)
    assert vector == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("outputs", "card"),
    [
        ({"features": "pooled"}, CARD),
        ({"last_hidden_state": "tokens", "pooler_output": "pooled"}, CARD),
        ({"last_hidden_state": "tokens"}, CARD),
        ({"features": "map"}, CARD),
        ({"y": "pooled"}, CARD | {"output_kind": "features"}),
    ],
)
def test_a_model_with_no_classes_embeds_and_teaches_but_does_not_classify(
    tmp_path, cli, colors, outputs, card
):
    draft = body()
    expected = unit_value(draft, pooled(draft), tmp_path)
    shapes = {"pooled": [6], "tokens": [36, 6], "map": [6, 6, 6]}
    ports = {draft.add("Identity", name, of): shapes[of] for name, of in outputs.items()}
    path = save(tmp_path / "m.onnx", draft, ports, card, opset=18 if "features" in ports else 17)
    model = ei.Classifier(path)
    assert model.embed(PIXELS) == pytest.approx(expected, abs=1e-5)

    for classify in lambda: model(PIXELS), lambda: ei.files(colors).pipe(ei.classify, model):
        with pytest.raises(ei.ModelError, match=r"has no classes.*embed.*teach"):
            classify()
    result = cli("classify", colors, "-m", path)
    assert (result.code, "has no classes" in result.err) == (2, True)

    pictures = {color: [colors / f"{color}.png"] * 5 for color in ("red", "blue")}
    ei.teach(pictures, tmp_path / "taught.onnx", model=path)
    taught = ei.Classifier(tmp_path / "taught.onnx")
    assert taught(Image.new("RGB", (8, 8), "blue")).top[0].label == "blue"
    assert taught.embed(PIXELS) == pytest.approx(expected, abs=1e-5)


def test_a_projection_stays_in_a_model_with_no_classes(tmp_path):
    draft = body()
    draft.add("MatMul", "image_embeds", pooled(draft), weights(6, 4))
    path = save(tmp_path / "m.onnx", draft, {"image_embeds": [4]})
    assert ei.Classifier(path).embed(PIXELS).shape == (4,)
    assert ei.Classifier(path, labels=list("abcd"))(PIXELS).labels == tuple("abcd")
