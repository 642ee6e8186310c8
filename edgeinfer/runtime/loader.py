"""Makes an ONNX Runtime session on one device, and proves that the device does the work right."""

import io
import os
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import onnxruntime as ort

from edgeinfer.errors import DeviceError, EdgeInferError, ModelError
from edgeinfer.runtime import plugins, qnn
from edgeinfer.runtime.compiled import Compiled, Verdict
from edgeinfer.runtime.devices import CPU, Device
from edgeinfer.runtime.edits import freeze
from edgeinfer.runtime.options import Setup, provider_options, session_options
from edgeinfer.runtime.probe import find_fault
from edgeinfer.runtime.providers import CUDA, OPENVINO_CPU, QNN, error_text, is_device_loss
from edgeinfer.runtime.saturation import int8_saturates, safe_to_load
from edgeinfer.runtime.tensors import Shape

if TYPE_CHECKING:
    from onnx import ModelProto

# Operators that only a quantised model has. A lone DequantizeLinear may just read pixels.
_QUANTISED = ("QuantizeLinear", "DynamicQuantize", "QLinear", "ConvInteger", "MatMulInteger")


class Loaded(NamedTuple):
    session: ort.InferenceSession
    cpu_nodes: int  # that an accelerator left to the CPU


def load_session(
    model: Path | bytes,
    device: Device,
    *,
    threads: int,
    streams: int,
    shapes: Mapping[str, Shape] = {},
    profile_prefix: str | None = None,
    exact: bool = False,
) -> Loaded:
    """A session for `streams` callers at once, who share `threads`.

    `shapes` are the largest inputs. `exact` asks for the file's precision. Raises `ModelError` if
    the CPU cannot load the model either, and otherwise `DeviceError`.
    """
    setup = Setup(device, threads, streams, exact, profile_prefix)
    if device == CPU:
        return Loaded(_on_cpu(model, setup), 0)
    if exact and device.is_automatic and device.route.static_shapes:
        raise DeviceError(f"{device} fixes shapes and rounds floats: ask for its mode to use it")
    plugins.silence()
    try:
        return _on_device(model, setup, shapes)
    except DeviceError as error:
        raise DeviceError(f"{device}: {error}") from error
    except EdgeInferError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        _on_cpu(model, Setup(CPU))  # the fault may be the model's
        hint = "" if is_device_loss(error) else _remedy(model, device)
        raise DeviceError(f"{device}: {error_text(error)}{hint}") from error


def _on_cpu(model: Path | bytes, setup: Setup) -> ort.InferenceSession:
    try:
        return _open(safe_to_load(model), setup, session_options(setup))
    except Exception as error:
        raise ModelError(error_text(error)) from error


def _on_device(model: Path | bytes, setup: Setup, shapes: Mapping[str, Shape]) -> Loaded:
    device = setup.device
    if device.is_cpu and int8_saturates() and _is_quantised(model):
        raise DeviceError("its int8 sums overflow on a CPU without VNNI")
    kept = Compiled(model, setup, shapes)
    if (verdict := kept.verdict()) and verdict.fault:
        raise DeviceError(f"{verdict.fault} (delete {kept.folder} to test it again)")
    try:
        session = _compile(model, setup, shapes, kept)
    except Exception as error:
        if is_device_loss(error) or not kept.clear():
            raise
        session = _compile(model, setup, shapes, kept)  # the cached graph may have been damaged
    if device.route.bakes_weights and session.get_overridable_initializers():
        if device.is_cpu or device.is_automatic:
            raise DeviceError("it would ignore overrides of the model's initializers")
        return _on_device(freeze(_read(model)).SerializeToString(), setup, shapes)
    cpu_nodes = _count_cpu_nodes(session, model, device)
    if not kept.verdict():
        verdict = _probe(session, model, setup, shapes)
        kept.record(verdict)
        if verdict.fault:
            raise DeviceError(verdict.fault)
    return Loaded(session, cpu_nodes)


def _compile(
    model: Path | bytes, setup: Setup, shapes: Mapping[str, Shape], kept: Compiled
) -> ort.InferenceSession:
    route, options, folder = setup.device.route, session_options(setup), kept.writable_folder()
    # QNN has no cache of its own, but can write a model that holds the compiled graph.
    context = kept.folder / "context.onnx"
    if route == QNN and os.access(context, os.R_OK):
        return _open(context, setup, options)
    if route.static_shapes:
        from edgeinfer.graph.shapes import fix_shapes

        fixed = fix_shapes(_read(model), shapes)
        if route == QNN:
            qnn.put_gates_first(fixed.graph)
        model = fixed.SerializeToString()
    elif route.provider == OPENVINO_CPU.provider and shapes:  # a fixed batch is a quarter faster
        from edgeinfer.graph.shapes import fix_single_sizes

        model = fix_single_sizes(_read(model), shapes).SerializeToString()
    with qnn.saving_context(options, context) if route == QNN and folder else nullcontext():
        return _open(model, setup, options, folder)


def _open(
    model: Path | bytes, setup: Setup, options: ort.SessionOptions, folder: Path | None = None
) -> ort.InferenceSession:
    device, route = setup.device, setup.device.route
    providers = [(device.provider, provider_options(setup, folder))]
    if route.partner:
        partner = replace(setup, device=Device(route.partner, id=device.id))
        providers.append((route.partner.provider, provider_options(partner)))
    if CUDA in (route, route.partner):
        _preload_cuda()
    if device.place is not None:
        if route == QNN and device.is_emulated:
            qnn.preload_simulator()
        listed = plugins.plugin_devices(route)[device.place]
        options.add_provider_for_devices([listed], providers.pop()[1])
    session = ort.InferenceSession(model, options, providers or None, enable_fallback=False)
    if device.provider not in session.get_providers():  # it only warns, and takes the CPU
        raise DeviceError(f"the provider did not start; it needs {route.needs}")
    return session


@cache
def _preload_cuda() -> None:
    """Finds the CUDA libraries that pip installed."""
    with redirect_stdout(io.StringIO()):  # it prints its failures, among the results
        ort.preload_dlls()


def _count_cpu_nodes(session: ort.InferenceSession, model: Path | bytes, device: Device) -> int:
    parts = session.get_provider_graph_assignment_info()
    nodes = [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]
    left = [operator for provider, operator in nodes if provider == CPU.provider]
    if nodes and len(left) == len(nodes):
        raise DeviceError(f"it takes none of the model's nodes{_remedy(model, device)}")
    if stranded := {name for name in left if name.startswith(_QUANTISED[1:])}:
        names = ", ".join(sorted(stranded))
        raise DeviceError(f"it cannot take this quantisation ({names}): {device.route.remedy}")
    return len(left)


def _probe(
    session: ort.InferenceSession, model: Path | bytes, setup: Setup, shapes: Mapping[str, Shape]
) -> Verdict:
    try:
        cpu = _on_cpu(model, Setup(CPU, setup.threads))
    except ModelError:  # it was made for this device alone
        return Verdict(None)
    fault = find_fault(session, cpu, shapes)
    return Verdict(fault and f"it answers wrongly: {fault}{_remedy(model, setup.device)}")


def _remedy(model: Path | bytes, device: Device) -> str:
    return f"; the model is quantised: {device.route.remedy}" if _is_quantised(model) else ""


def _is_quantised(model: Path | bytes) -> bool:
    return any(node.op_type.startswith(_QUANTISED) for node in _read(model).graph.node)


def _read(model: Path | bytes) -> "ModelProto":
    from edgeinfer.graph.files import read_model  # slow, so only when there is no other way

    return read_model(model)
