"""Checks what a model gives: against a truth file, ONNX's test folders, or the CPU."""
