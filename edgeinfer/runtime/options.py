"""How a session is set up, and the options that tell ONNX Runtime and its provider so."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import onnxruntime as ort

from edgeinfer.errors import ConfigError
from edgeinfer.runtime import tensorrt
from edgeinfer.runtime.devices import CPU, Device
from edgeinfer.runtime.int8_overflow import int8_saturates
from edgeinfer.runtime.plugins import LOG_ONLY_FATAL
from edgeinfer.runtime.providers import DIRECTML, OPENVINO_CPU, TENSORRT
from edgeinfer.runtime.tensors import Shape


@dataclass(frozen=True, kw_only=True)
class SessionConfig:
    """How to load a model, on whichever device."""

    threads: int = 1  # of all the streams together
    streams: int = 1  # calls that run at once
    max_shapes: Mapping[str, Shape] = field(default_factory=dict)  # the largest inputs, by name
    batched_inputs: Mapping[str, Shape] = field(default_factory=dict)  # for TensorRT's profile
    exact: bool = True  # keep the file's precision
    profiling: bool = False
    profile_folder: Path | None = None  # a session that profiles makes its own


def session_options(device: Device, config: SessionConfig) -> ort.SessionOptions:
    """Translate `config` into ONNX Runtime's own options for a session on `device`."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = max(1, config.threads // config.streams)
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between calls
    options.log_severity_level = LOG_ONLY_FATAL  # errors are raised, so need not be printed as well
    if int8_saturates():  # not everywhere: it would slow CPUs with VNNI too
        options.add_session_config_entry("session.x64quantprecision", "1")
    if config.profile_folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(config.profile_folder / "profile")
    if device != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if device.provider == DIRECTML.provider:
        options.enable_mem_pattern = False
    if device.provider == OPENVINO_CPU.provider:  # it does better with the graph as it was written
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def provider_options(
    device: Device, config: SessionConfig, cache: Path | None = None
) -> dict[str, str]:
    """Gather the options of the device's provider: its route's, overridden by the caller's.

    `cache` is the folder for compiled graphs, if there is one.
    """
    route = device.route
    options = dict(route.options)
    options.update(route.exact if config.exact else route.fast)
    if device.is_emulated and route.emulator:
        options.update(route.emulator)
    if route.id_option and device.id is not None:
        options[route.id_option] = str(device.id)
    if cache:
        for key, template in route.cache.items():
            options[key] = template.format(cache)
    options.update(device.options)

    if "backend_path" in options:  # QNN refuses to be told twice
        options.pop("backend_type", None)
    if route == TENSORRT and not any(key.startswith("trt_profile_") for key in options):
        options.update(tensorrt.profile_options(config.batched_inputs))
    if route.provider == OPENVINO_CPU.provider:
        properties = _openvino_properties(device, config, cache)
        callers = options.get("load_config", "{}")
        options["load_config"] = _merge_load_config(callers, route.kind, properties)
        if device.plugin_index is None:
            options.setdefault("device_type", device.name)
            options.setdefault("precision", _openvino_precision(device, options["load_config"]))
    return options


def _openvino_precision(device: Device, load_config: str) -> str:
    """Only ACCURACY yields to the hints in `load_config`, but with none it keeps a GPU at fp32."""
    has_hint = "INFERENCE_PRECISION_HINT" in load_config or "EXECUTION_MODE_HINT" in load_config
    return "FP16" if device.route.kind == "GPU" and not has_hint else "ACCURACY"


def _openvino_properties(
    device: Device, config: SessionConfig, cache: Path | None
) -> dict[str, str]:
    properties = {}
    if device.route.kind != "NPU":
        properties["NUM_STREAMS"] = str(config.streams)
        if config.exact:
            properties["EXECUTION_MODE_HINT"] = "ACCURACY"
            properties["INFERENCE_PRECISION_HINT"] = "f32"
    if device.is_cpu:
        if not config.exact:
            properties["EXECUTION_MODE_HINT"] = "PERFORMANCE"  # bf16, where the CPU has it
        properties["INFERENCE_NUM_THREADS"] = str(config.threads)
        properties["ENABLE_CPU_PINNING"] = "NO"  # the decoders share these cores
        properties["ENABLE_HYPER_THREADING"] = "YES"  # or it uses fewer threads than it was given
    if cache:
        properties["CACHE_DIR"] = str(cache)
    return properties


def _merge_load_config(callers: str, kind: str, properties: dict[str, str]) -> str:
    """OpenVINO takes its own properties as JSON, by kind of device. The caller's win."""
    try:
        by_kind = json.loads(callers)
        by_kind[kind] = properties | by_kind.get(kind, {})
    except (ValueError, TypeError, AttributeError) as error:
        example = '{"CPU": {"NUM_STREAMS": "2"}}'
        raise ConfigError(f"load_config must be JSON such as {example}, not {callers}") from error
    return json.dumps(by_kind)
