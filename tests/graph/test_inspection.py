import numpy as np
import pytest

from edgeinfer.graph.draft import Draft
from edgeinfer.graph.inspection import signature_of
from edgeinfer.graph.signature import Port
from tests.tiny_models import assemble, classifier, tensor


def signature(draft, dtype="float32"):
    output = tensor(draft.nodes[-1].output[0], dtype, [1, 3])
    return signature_of(assemble(draft, [tensor("x", dtype, [1, 3])], [output]))


def test_shapes_types_and_quantisation():
    model = classifier(dtype="int8", input_quantization=(0.5, -3), output_quantization=(0.25, 9))
    model.graph.input.append(tensor("conv.1", "float32", [3, 3, 1, 1]))
    found = signature_of(model)
    assert found.inputs == (Port("image", "int8", (None, 3, 8, 8), (0.5, -3)),)
    assert found.outputs == (Port("output", "uint8", (None, 3), (0.25, 9)),)


def test_a_missing_class_count_is_inferred():
    model = classifier(classes=7)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert signature_of(model).outputs[0].shape == (None, 7)


def test_quantised_operators_are_read_behind_a_transpose():
    draft = Draft()
    scales = [np.array(value, np.float32) for value in (0.5, 0.1, 2.0)]
    zeros = [np.array(value, np.uint8) for value in (1, 2, 3)]
    x, weight = draft.add("Transpose", "t", "x", perm=[0, 1]), np.eye(3, dtype=np.uint8)
    inputs = (x, scales[0], zeros[0], weight, scales[1], zeros[1], scales[2], zeros[2])
    draft.add("QLinearMatMul", "y", *inputs)
    found = signature(draft, "uint8")
    assert (found.inputs[0].quantization, found.outputs[0].quantization) == ((0.5, 1), (2.0, 3))


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (["Softmax", "QuantizeLinear", "DequantizeLinear", "Cast", "Reshape", "Identity"], True),
        (["Sigmoid", "Squeeze"], True),
        (["Softmax", "Log"], False),
        (["LogSoftmax"], False),
        (["Softmax", "MatMul"], False),
    ],
)
def test_probabilities_are_seen_through_trailing_nodes(ending, expected):
    draft, x = Draft(), "x"
    for operator in ending:
        x = draft.add(operator, operator, x)
    assert signature(draft).outputs[0].is_probability is expected


def test_a_softmax_that_is_spelled_out():
    draft = Draft()
    exp = draft.add("Exp", "exp", "x")
    draft.add("Div", "y", exp, draft.add("ReduceSum", "sum", exp, np.array([1])))
    assert signature(draft).outputs[0].is_probability


def test_a_cycle_does_not_hang():
    draft = Draft()
    draft.add("Identity", "x", draft.add("Identity", "y", "x"))
    assert not signature(draft).outputs[0].is_probability
