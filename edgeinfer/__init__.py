"""Image classification pipelines for edge devices."""

from edgeinfer.errors import (
    ClosedError,
    ConfigError,
    DeviceError,
    DeviceLostError,
    EdgeInferError,
    InputError,
    MissingExtraError,
    ModelError,
    StateLostError,
)
from edgeinfer.models.card import Card
from edgeinfer.models.classifier import Classifier
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.predictor import Predictor
from edgeinfer.sinks.records import csv, jsonl, record
from edgeinfer.sources.files import files
from edgeinfer.steps.classify import classify
from edgeinfer.stream import Notice, Run, Stage, StageStats, Stream, merge, stage, stopping
from edgeinfer.vision import Box, Frame, Guess, Origin, Prediction, decode

__all__ = [
    "Box",
    "Card",
    "Classifier",
    "ClosedError",
    "ConfigError",
    "DeviceError",
    "DeviceLostError",
    "EdgeInferError",
    "Frame",
    "Guess",
    "HardwareMode",
    "InputError",
    "MissingExtraError",
    "ModelError",
    "Notice",
    "Origin",
    "Prediction",
    "Predictor",
    "Run",
    "Stage",
    "StageStats",
    "StateLostError",
    "Stream",
    "classify",
    "csv",
    "decode",
    "files",
    "jsonl",
    "merge",
    "record",
    "stage",
    "stopping",
]
