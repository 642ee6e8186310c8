"""Runs ONNX models on the chosen hardware. No other package makes ONNX Runtime sessions."""

import os

# Both libraries report usage unless told otherwise before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
