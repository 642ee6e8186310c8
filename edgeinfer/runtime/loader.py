"""Makes an ONNX Runtime session on one device."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import onnxruntime as ort

from edgeinfer.errors import ModelError
from edgeinfer.runtime.devices import Device
from edgeinfer.runtime.providers import error_text


class Loaded(NamedTuple):
    session: ort.InferenceSession
    cpu_nodes: int


def load_session(
    model: Path | bytes,
    device: Device,
    *,
    threads: int,
    streams: int,
    shapes: Mapping[str, tuple[int, ...]] = {},
    profile_prefix: str | None = None,
    exact: bool = False,
) -> Loaded:
    options = ort.SessionOptions()
    options.intra_op_num_threads = max(1, threads // streams)
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4
    if profile_prefix:
        options.enable_profiling, options.profile_file_prefix = True, profile_prefix
    try:
        return Loaded(ort.InferenceSession(model, options, [device.provider], enable_fallback=0), 0)
    except Exception as error:
        raise ModelError(error_text(error)) from error
