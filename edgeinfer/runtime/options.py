"""The options of one session, and those of its provider."""

import json
from dataclasses import dataclass
from pathlib import Path

import onnxruntime as ort

from edgeinfer.errors import ConfigError
from edgeinfer.runtime.devices import CPU, Device
from edgeinfer.runtime.providers import DIRECTML, OPENVINO_CPU
from edgeinfer.runtime.saturation import int8_saturates


@dataclass(frozen=True)
class Setup:
    device: Device
    threads: int = 1  # of all the streams together
    streams: int = 1
    exact: bool = True
    profile_prefix: str | None = None


def session_options(setup: Setup) -> ort.SessionOptions:
    options, provider = ort.SessionOptions(), setup.device.provider
    options.intra_op_num_threads = max(1, setup.threads // setup.streams)
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between calls
    options.log_severity_level = 4  # errors are raised, so need not be printed as well
    if int8_saturates():  # not everywhere: it would slow CPUs with VNNI too
        options.add_session_config_entry("session.x64quantprecision", "1")
    if setup.profile_prefix:
        options.enable_profiling, options.profile_file_prefix = True, setup.profile_prefix
    if setup.device != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if provider == DIRECTML.provider:
        options.enable_mem_pattern = False
    if provider == OPENVINO_CPU.provider:  # it does better with the graph as it was written
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def provider_options(setup: Setup, cache: Path | None = None) -> dict[str, str]:
    """The table's options, overridden by the caller's. Compiled graphs go to `cache`."""
    device, route = setup.device, setup.device.route
    options = {**route.options, **(route.exact if setup.exact else route.fast)}
    if device.is_emulated:
        options |= route.emulator or {}
    if route.id_option and device.id is not None:
        options[route.id_option] = str(device.id)
    if cache:
        options |= {key: value.format(cache) for key, value in route.cache.items()}
    options |= dict(device.options)
    if "backend_path" in options:  # QNN refuses to be told twice
        options.pop("backend_type", None)
    if route.provider == OPENVINO_CPU.provider:
        options["load_config"] = _openvino_config(setup, cache, options.get("load_config", "{}"))
        if device.place is None:
            options.setdefault("device_type", device.name)
            options.setdefault("precision", "ACCURACY")  # any other overrides load_config's
    return options


def _openvino_config(setup: Setup, cache: Path | None, callers: str) -> str:
    """OpenVINO takes its own properties as JSON, by kind of device."""
    device = setup.device
    ours = {"NUM_STREAMS": str(setup.streams)} if device.route.kind != "NPU" else {}
    if setup.exact and device.route.kind != "NPU":
        ours |= {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_PRECISION_HINT": "f32"}
    elif device.is_cpu:  # bf16 where the CPU has it
        ours["EXECUTION_MODE_HINT"] = "PERFORMANCE"
    if device.is_cpu:  # unpinned, since the decoders share these cores
        ours |= {"INFERENCE_NUM_THREADS": str(setup.threads), "ENABLE_CPU_PINNING": "NO"}
        ours["ENABLE_HYPER_THREADING"] = "YES"  # or it would use fewer threads than it was given
    if cache:
        ours["CACHE_DIR"] = str(cache)
    try:
        config = json.loads(callers)
        return json.dumps(config | {device.route.kind: ours | config.get(device.route.kind, {})})
    except (ValueError, TypeError, AttributeError) as error:
        example = '{"CPU": {"NUM_STREAMS": "2"}}'
        raise ConfigError(f"load_config must be JSON such as {example}, not {callers}") from error
