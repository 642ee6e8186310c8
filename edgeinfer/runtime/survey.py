"""What each mode would run on here, and whether ONNX Runtime is installed soundly."""

import re
from functools import cache
from importlib.metadata import distributions

import numpy as np
from onnx import TensorProto, helper

from edgeinfer.errors import DeviceError
from edgeinfer.graph.draft import Draft
from edgeinfer.runtime.modes import HardwareMode


def survey(*, allow_emulation: bool = False) -> dict[HardwareMode, str | DeviceError]:
    """For each mode, the first device that runs a small model, or why there is none."""
    # Imported late, so that `wheel_clash` works where the runtime cannot be imported.
    from edgeinfer.runtime.devices import Device, find_devices
    from edgeinfer.runtime.loader import load_session

    @cache
    def fault(device: Device) -> str:
        try:
            load_session(_small_model(), device, threads=1, streams=1)
        except DeviceError as error:
            return str(error)
        return ""

    def first_working(mode: HardwareMode) -> str | DeviceError:
        try:
            devices = find_devices(mode, allow_emulation=allow_emulation)
        except DeviceError as error:
            return error
        working = (str(device) for device in devices if not fault(device))
        return next(working, None) or DeviceError("; ".join(map(fault, devices)))

    return {mode: first_working(mode) for mode in HardwareMode}


def wheel_clash() -> str | None:
    """The repair, if several wheels have written the one `onnxruntime` folder."""
    versions = {
        wheel.name: wheel.version
        for wheel in distributions()
        if re.match(r"onnxruntime|ort[-_]", wheel.name or "")
        and "onnxruntime/__init__.py" in (wheel.read_text("RECORD") or "")
    }
    if len(versions) < 2:
        return None
    *_, keep = names = sorted(versions, key=lambda name: (name != "onnxruntime", name))
    return (
        f"{' and '.join(names)} are installed over each other. To keep {keep}: "
        f"pip uninstall -y {' '.join(names)} && pip install {keep}=={versions[keep]}"
    )


def _small_model() -> bytes:
    draft = Draft()
    draft.add("Relu", "y", draft.add("Conv", "conv", "x", np.full((8, 8, 3, 3), 0.1, np.float32)))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 8, 16, 16))
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 8, 14, 14))
    graph = helper.make_graph(draft.nodes, "survey", [x], [y], draft.initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())
