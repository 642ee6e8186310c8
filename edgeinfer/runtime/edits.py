"""The graph edits that a predictor asks for. Each imports onnx, slowly, only when applied."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Expose:
    layers: frozenset[str]

    def __call__(self, model: "ModelProto") -> "ModelProto":
        from edgeinfer.graph.edits import expose_layers

        return expose_layers(model, sorted(self.layers))


def freeze(model: "ModelProto") -> "ModelProto":
    from edgeinfer.graph.edits import freeze_initializers

    return freeze_initializers(model)


def flatten(model: "ModelProto") -> "ModelProto":
    from onnx.inliner import inline_local_functions

    return inline_local_functions(model)


def expose_state(model: "ModelProto") -> "ModelProto":
    from edgeinfer.graph import recurrent

    return recurrent.expose_state(flatten(model) if model.functions else model)
