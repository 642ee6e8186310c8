"""Whether this CPU's int8 products overflow, as those of x86 without VNNI do."""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime as ort

_KNOWN_SAFE = (1, 32)
# y = MatMulInteger(uint8 a, int8 b), serialised, because importing onnx would slow every start.
_PRODUCT = (
    b'\x08\x05:;\n\x18\n\x01a\n\x01b\x12\x01y"\rMatMulInteger'
    b"Z\t\n\x01a\x12\x04\n\x02\x08\x02Z\t\n\x01b\x12\x04\n\x02\x08\x03"
    b"b\t\n\x01y\x12\x04\n\x02\x08\x06B\x02\x10\n"
)


@cache
def int8_saturates() -> bool:
    """Tried, since no list of CPU flags serves on every system and every build."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(_PRODUCT, options, ["CPUExecutionProvider"])
    a, b = np.full((4, 16), 255, np.uint8), np.full((16, 16), 127, np.int8)
    return bool((session.run(None, {"a": a, "b": b})[0] != 16 * 255 * 127).any())


def safe_to_load(model: Path | bytes) -> Path | bytes:
    """Moving weights without a zero point to the safe kernels aborts ONNX Runtime 1.24."""
    if not int8_saturates() or tuple(map(int, ort.__version__.split(".")[:2])) >= _KNOWN_SAFE:
        return model
    content = model if isinstance(model, bytes) else model.read_bytes()
    if b"MatMulInteger" not in content and b"DequantizeLinear" not in content:
        return model
    from edgeinfer.graph.edits import spell_out_zero_points
    from edgeinfer.graph.files import read_model

    return bytes(spell_out_zero_points(read_model(model)).SerializeToString())
