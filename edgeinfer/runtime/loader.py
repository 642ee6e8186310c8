"""Makes an ONNX Runtime session on one device, and proves that the device does the work right."""

import io
import os
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnxruntime as ort

from edgeinfer.errors import DeviceError, EdgeInferError, ModelError
from edgeinfer.runtime import edits, plugins, qnn, tensorrt
from edgeinfer.runtime.device_cache import DeviceCache, Verdict
from edgeinfer.runtime.devices import CPU, Device
from edgeinfer.runtime.failures import error_text, is_device_loss
from edgeinfer.runtime.int8_overflow import int8_saturates, safe_to_load
from edgeinfer.runtime.options import SessionConfig, provider_options, session_options
from edgeinfer.runtime.probe import find_fault
from edgeinfer.runtime.providers import CUDA, OPENVINO_CPU, QNN, TENSORRT
from edgeinfer.runtime.tensors import TensorInfo

if TYPE_CHECKING:
    from onnx import ModelProto

# How the names of operators start that compute in integers.
_INTEGER_OPERATORS = ("DynamicQuantize", "QLinear", "ConvInteger", "MatMulInteger")
# Only a quantised model has any of these. A lone DequantizeLinear may just read pixels.
_QUANTIZED_OPERATORS = ("QuantizeLinear", *_INTEGER_OPERATORS)
_RANKING_OPERATORS = ("TopK", "NonMaxSuppression")


class Loaded(NamedTuple):
    """A session that is ready to run."""

    session: ort.InferenceSession
    cpu_nodes: int  # how many nodes an accelerator left to the CPU


def load_session(model: Path | bytes, device: Device, *, config: SessionConfig) -> Loaded:
    """Load `model`, a path or a file's content, on `device` and as `config` says.

    If that fails, it raises `ModelError` when the CPU cannot load the model either, and otherwise
    `DeviceError`.
    """
    if device == CPU:
        return Loaded(_load_on_cpu(model, config), cpu_nodes=0)
    if config.exact and device.is_automatic and device.route.static_shapes:
        raise DeviceError(f"{device} fixes shapes and rounds floats: ask for its mode to use it")
    plugins.silence()
    try:
        return _load_on_device(model, device, config)
    except DeviceError as error:
        raise DeviceError(f"{device}: {error}") from error
    except EdgeInferError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        _load_on_cpu(model, SessionConfig())  # the fault may be the model's
        hint = "" if is_device_loss(error) else _quantization_hint(model, device)
        raise DeviceError(f"{device}: {error_text(error)}{hint}") from error


def _load_on_cpu(model: Path | bytes, config: SessionConfig) -> ort.InferenceSession:
    try:
        return _open(safe_to_load(model), CPU, config, session_options(CPU, config))
    except Exception as error:
        raise ModelError(error_text(error)) from error


def _load_on_device(model: Path | bytes, device: Device, config: SessionConfig) -> Loaded:
    if device.is_cpu and int8_saturates() and _is_quantized(model):
        raise DeviceError("its int8 sums overflow on a CPU without VNNI")
    cached = DeviceCache(model, device, config)
    verdict = cached.verdict()
    if verdict and verdict.fault:
        raise DeviceError(f"{verdict.fault} (delete {cached.folder} to test it again)")

    try:
        session = _compile(model, device, config, cached)
    except Exception as error:
        if is_device_loss(error):
            raise
        had_graph = cached.clear()
        if not had_graph:
            raise
        session = _compile(model, device, config, cached)  # the cached graph may have been damaged

    if device.route.bakes_weights and session.get_overridable_initializers():
        if device.is_cpu or device.is_automatic:
            raise DeviceError("it would ignore overrides of the model's initializers")
        return _load_on_device(edits.apply_edits(model, [edits.freeze]), device, config)

    cpu_nodes = _check_placement(session, model, device)
    if not cached.verdict():
        verdict = _probe(session, model, device, config)
        cached.record(verdict)
        if verdict.fault:
            raise DeviceError(verdict.fault)
    return Loaded(session, cpu_nodes)


def _compile(
    model: Path | bytes, device: Device, config: SessionConfig, cached: DeviceCache
) -> ort.InferenceSession:
    folder = cached.writable_folder()
    if device.route == TENSORRT:
        return _open_for_all_batches(model, device, config, folder)
    options = session_options(device, config)
    # QNN has no cache of its own, but can write a model that holds the compiled graph.
    is_qnn = device.route == QNN
    context = cached.folder / "context.onnx"
    if is_qnn and os.access(context, os.R_OK):
        return _open(context, device, config, options)
    model = _adapted(model, device, config)
    if is_qnn and folder:
        with qnn.saving_context(options, context):
            return _open(model, device, config, options, folder)
    return _open(model, device, config, options, folder)


def _open_for_all_batches(
    model: Path | bytes, device: Device, config: SessionConfig, folder: Path | None
) -> ort.InferenceSession:
    """Open a TensorRT session in which a short batch needs no new engine."""
    batched = tensorrt.batched_inputs(model, config.max_shapes)
    try:
        profiled = replace(config, batched_inputs=batched)
        return _open(model, device, profiled, session_options(device, config), folder)
    except Exception as error:
        if not batched or tensorrt.INCOMPLETE_PROFILE not in str(error):
            raise
    # With no profile, the range grows to hold each batch that is run. The warm-up runs the largest.
    session = _open(model, device, config, session_options(device, config), folder)
    inputs = map(TensorInfo.of, session.get_inputs())
    session.run(None, {one.name: np.zeros(one.resolved_shape(), one.dtype) for one in inputs})
    return session


def _adapted(model: Path | bytes, device: Device, config: SessionConfig) -> Path | bytes:
    """The model with the fixed shapes that the device needs or prefers."""
    if device.route.static_shapes:
        from edgeinfer.graph.shapes import fix_shapes

        fixed = fix_shapes(_read(model), config.max_shapes)
        if device.route == QNN:
            qnn.put_gates_first(fixed.graph)
    elif device.provider == OPENVINO_CPU.provider and config.max_shapes:
        from edgeinfer.graph.shapes import fix_single_sizes

        fixed = fix_single_sizes(_read(model), config.max_shapes)  # a quarter faster
    else:
        return model
    return bytes(fixed.SerializeToString())


def _open(
    model: Path | bytes,
    device: Device,
    config: SessionConfig,
    options: ort.SessionOptions,
    cache_folder: Path | None = None,
) -> ort.InferenceSession:
    route = device.route
    own_options = provider_options(device, config, cache_folder)
    if CUDA in (route, route.partner):
        _preload_cuda()

    providers = []
    if device.plugin_index is None:
        providers.append((device.provider, own_options))
    else:  # a plugin is chosen through the session's options, and not by name
        if route == QNN and device.is_emulated:
            qnn.preload_simulator()
        listed = plugins.plugin_devices(route)[device.plugin_index]
        options.add_provider_for_devices([listed], own_options)
    if route.partner:
        partner = Device(route.partner, id=device.id)
        providers.append((partner.provider, provider_options(partner, config)))

    session = ort.InferenceSession(model, options, providers or None, enable_fallback=False)
    if device.provider not in session.get_providers():  # it only warns, and takes the CPU
        raise DeviceError(f"the provider did not start; it needs {route.needs}")
    return session


@cache
def _preload_cuda() -> None:
    """Find the CUDA libraries that pip installed."""
    with redirect_stdout(io.StringIO()):  # it prints its failures, among the results
        ort.preload_dlls()


def _check_placement(session: ort.InferenceSession, model: Path | bytes, device: Device) -> int:
    """Count the nodes left to the CPU, and refuse a device that left it the real work."""
    on_cpu = []
    on_device = []
    for part in session.get_provider_graph_assignment_info():
        operators = [node.op_type for node in part.get_nodes()]
        if part.ep_name == CPU.provider:
            on_cpu += operators
        else:
            on_device += operators
    if on_cpu and not on_device:
        raise DeviceError(f"it takes none of the model's nodes{_quantization_hint(model, device)}")
    refused = {operator for operator in on_cpu if operator.startswith(_INTEGER_OPERATORS)}
    if refused:
        names = ", ".join(sorted(refused))
        raise DeviceError(f"it cannot take this quantisation ({names}): {device.route.remedy}")
    return len(on_cpu)


def _probe(
    session: ort.InferenceSession, model: Path | bytes, device: Device, config: SessionConfig
) -> Verdict:
    try:
        cpu = _load_on_cpu(model, SessionConfig(threads=config.threads))
    except ModelError:  # it was made for this device alone
        return Verdict(fault=None)
    ranks_rows = any(node.op_type in _RANKING_OPERATORS for node in _read(model).graph.node)
    fault = find_fault(session, cpu, config.max_shapes, ranks_rows=ranks_rows)
    if fault is None:
        return Verdict(fault=None)
    return Verdict(fault=f"it answers wrongly: {fault}{_quantization_hint(model, device)}")


def _quantization_hint(model: Path | bytes, device: Device) -> str:
    return f"; the model is quantised: {device.route.remedy}" if _is_quantized(model) else ""


def _is_quantized(model: Path | bytes) -> bool:
    return any(node.op_type.startswith(_QUANTIZED_OPERATORS) for node in _read(model).graph.node)


def _read(model: Path | bytes) -> "ModelProto":
    from edgeinfer.graph.files import read_model  # slow, so only when there is no other way

    return read_model(model)
