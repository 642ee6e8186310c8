"""Stand-ins for testing your own pipelines, with no camera, network or model download."""

from edgeinfer.testing.camera import LoopbackCamera
from edgeinfer.testing.values import color_classifier, frames, predictions

__all__ = ["LoopbackCamera", "color_classifier", "frames", "predictions"]
