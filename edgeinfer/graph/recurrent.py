"""Brings the state of RNN, GRU and LSTM nodes out of a graph, so that a caller can carry it."""

import numpy as np
import onnx
from onnx import helper

from edgeinfer.errors import ModelError
from edgeinfer.graph.draft import Draft
from edgeinfer.graph.files import set_metadata
from edgeinfer.graph.signature import (
    READS_PADDING,
    RESET_INPUT,
    STATE_OUTPUT_SUFFIX,
    STATE_PREFIX,
)
from edgeinfer.graph.wiring import Wiring

_STATES = {"RNN": 1, "GRU": 1, "LSTM": 2}  # the hidden state, and the cell's
_WEIGHTS, _LENGTHS, _FIRST_INITIAL = 2, 4, 5  # places among a node's inputs
_WHERE_OPSET = 9


def expose_state(model: onnx.ModelProto) -> onnx.ModelProto:
    """Adds an input and an output for each state, and one input with a reset flag a sequence.

    A sequence that is reset starts from what the node started from before.
    """
    model = _with_where(model)
    graph, wiring = model.graph, Wiring(model.graph)
    nodes = [node for node in graph.node if node.op_type in _STATES]
    for readers in wiring.readers.values():
        for node in readers:
            if node.op_type in _STATES and not any(map(wiring.makers.get, node.output)):
                raise ModelError(f"{_named(node)} is inside an If or a Loop: name the state")
    if not nodes:
        raise ModelError("has no state to continue: no RNN, GRU or LSTM node, and no named pairs")
    for node in nodes:
        _check_continuable(node, wiring)
    if not all(_input(node, _LENGTHS) for node in nodes):
        set_metadata(model, READS_PADDING, "true")

    graph.input.append(helper.make_tensor_value_info(RESET_INPUT, onnx.TensorProto.BOOL, [None]))
    ordered = []
    for position, node in enumerate(graph.node):
        before, after = Draft(), Draft()
        for slot in range(_STATES.get(node.op_type, 0)):
            name = f"{STATE_PREFIX}{position}.{slot}"
            graph.input.append(_state_input(node, name, model, wiring))
            graph.output.add(name=_carry(node, slot, name, before, after))
        graph.initializer.extend(before.initializers + after.initializers)
        ordered += [*before.nodes, node, *after.nodes]
    del graph.node[:]
    graph.node.extend(ordered)
    model.ir_version = max(model.ir_version, 4)  # the new constants are not listed as inputs
    return model


def _carry(node: onnx.NodeProto, slot: int, name: str, before: Draft, after: Draft) -> str:
    """Wires one state from the input `name` to an output, whose name is returned."""
    per_sequence = np.array([-1, 1, 1] if _attribute(node, "layout") else [1, -1, 1], np.int64)
    initial = name
    if start := _input(node, _FIRST_INITIAL + slot):
        reset = before.add("Reshape", f"{name}.reset", RESET_INPUT, per_sequence)
        initial = before.add("Where", f"{name}.initial", reset, start, name)
    node.input.extend([""] * (_FIRST_INITIAL + slot + 1 - len(node.input)))
    node.input[_FIRST_INITIAL + slot] = initial
    node.output.extend([""] * (slot + 2 - len(node.output)))
    final = node.output[slot + 1] = node.output[slot + 1] or f"{name}.final"
    if lengths := _input(node, _LENGTHS):  # after no steps, runtimes give zeros as the state
        lengths = after.add("Reshape", f"{name}.lengths", lengths, per_sequence)
        moved = after.add("Cast", f"{name}.moved", lengths, to=onnx.TensorProto.BOOL)
        return after.add("Where", name + STATE_OUTPUT_SUFFIX, moved, final, initial)
    return after.add("Identity", name + STATE_OUTPUT_SUFFIX, final)


def _state_input(
    node: onnx.NodeProto, name: str, model: onnx.ModelProto, wiring: Wiring
) -> onnx.ValueInfoProto:
    weights, size = node.input[_WEIGHTS], _attribute(node, "hidden_size")
    if (constant := wiring.constant(weights)) is not None:
        element, size = helper.np_dtype_to_tensor_dtype(constant.dtype), constant.shape[-1]
    else:
        graph = onnx.shape_inference.infer_shapes(model).graph
        values = (value for value in (*graph.input, *graph.value_info) if value.name == weights)
        element = next((v.type.tensor_type.elem_type for v in values), onnx.TensorProto.FLOAT)
    if not isinstance(size, int):
        raise ModelError(f"{_named(node)} does not state its hidden_size")
    shape = [None, 1, size] if _attribute(node, "layout") else [1, None, size]
    return helper.make_tensor_value_info(name, element, shape)


def _check_continuable(node: onnx.NodeProto, wiring: Wiring) -> None:
    if (direction := _attribute(node, "direction") or b"forward") != b"forward":
        assert isinstance(direction, bytes)
        raise ModelError(
            f"{_named(node)} is {direction.decode()}: it reads a sequence from its end, "
            "so it cannot be continued"
        )
    pending, seen = list(node.input[_FIRST_INITIAL : _FIRST_INITIAL + 2]), {""}
    while pending:
        if (name := pending.pop()) in seen or not (maker := wiring.makers.get(name)):
            continue
        seen.add(name)
        if maker.op_type in _STATES:
            raise ModelError(
                f"{_named(node)} starts from the result of {_named(maker)}, "
                "so it cannot be continued"
            )
        if maker.op_type != "Shape":
            pending += maker.input


def _with_where(model: onnx.ModelProto) -> onnx.ModelProto:
    versions = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    if max(versions, default=_WHERE_OPSET) >= _WHERE_OPSET:
        return model
    try:
        return onnx.version_converter.convert_version(model, _WHERE_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise ModelError(f"finding its state needs opset {_WHERE_OPSET}: name the state") from error


def _input(node: onnx.NodeProto, place: int) -> str:
    return str(node.input[place]) if place < len(node.input) else ""


def _attribute(node: onnx.NodeProto, name: str) -> object:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), None)


def _named(node: onnx.NodeProto) -> str:
    return f"the {node.op_type} node {node.name or max(node.output)!r}"
