"""Pure edits and inspection of ONNX graphs. Only `signature` can be imported without onnx."""
