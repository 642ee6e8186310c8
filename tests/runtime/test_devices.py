"""Choosing devices. Hardware that cannot be had is faked at ONNX Runtime's door."""

import json
import sys
from types import SimpleNamespace

import onnx
import onnxruntime as ort
import pytest

import edgeinfer as ei
from edgeinfer import HardwareMode
from edgeinfer.cache import cache_folder
from edgeinfer.errors import ConfigError, DeviceError
from edgeinfer.runtime import failures, loader, plugins, providers
from edgeinfer.runtime.devices import CPU, Device, find_devices
from edgeinfer.runtime.options import SessionConfig, provider_options, session_options
from tests.tiny_models import save_classifier


@pytest.fixture
def build(monkeypatch):
    """Pretends that ONNX Runtime was built with these providers, and has no plugins."""

    def pretend(*names):
        built_in = {f"{name}ExecutionProvider" for name in names}
        monkeypatch.setattr(plugins, "built_in_providers", lambda: built_in)
        monkeypatch.setattr(plugins, "has_plugin", lambda route: False)
        monkeypatch.setattr(loader, "_preload_cuda", lambda: None)

    return pretend


@pytest.fixture
def sessions(monkeypatch):
    """Records each attempt on an accelerator, which like one without libraries gets the CPU."""
    attempts, real = [], ort.InferenceSession

    def session(model, options, providers, **settings):
        attempts.append(
            SimpleNamespace(model=model, options=options, providers=providers, **settings)
        )
        return real(model, options, [CPU.provider])

    monkeypatch.setattr(ort, "InferenceSession", session)
    return attempts


def test_every_mode_has_routes_that_onnx_runtime_knows():
    assert set(providers.ROUTES) == set(HardwareMode)
    routes = {route for routes in providers.ROUTES.values() for route in routes}
    assert {route.provider for route in routes if not route.plugin} <= set(ort.get_all_providers())
    assert {route.label for route in providers.ROUTES[HardwareMode.AUTO]} >= {
        route.label for mode in (9, 10, 11, 12, 15, 16) for route in providers.ROUTES[mode]
    }


@pytest.fixture
def attempt(build, sessions, color_model):
    """Gives what ONNX Runtime is asked for, in a build that has only the provider `name`."""

    def attempt(name, mode, **settings):
        build(name)
        with pytest.raises(DeviceError, match="did not start"):
            ei.Predictor(color_model, mode, **settings)
        asked = sessions[-1]
        asked.provider, asked.provider_options = asked.providers[0]
        return asked

    return attempt


@pytest.mark.parametrize(
    ("name", "mode"), [("Nnapi", "nnapi"), ("Dml", "directx"), ("CUDA", "gpu"), ("CoreML", "npu")]
)
def test_a_provider_that_does_not_start_is_never_silently_replaced_by_the_cpu(attempt, name, mode):
    asked = attempt(name, mode)
    assert asked.provider == f"{name}ExecutionProvider"
    assert asked.enable_fallback is False


@pytest.mark.parametrize(("name", "modes"), [("Dml", [12, 13, 14]), ("CoreML", ["gpu", "npu"])])
def test_modes_that_share_a_provider_each_ask_it_for_other_hardware(attempt, name, modes):
    requests = [attempt(name, mode).provider_options for mode in modes]
    for request in requests:
        request.pop("ModelCacheDirectory", None)
    assert all(requests.count(request) == 1 for request in requests)


@pytest.mark.parametrize("name", ["CUDA", "Tensorrt", "MIGraphX"])
def test_coarser_floats_are_used_only_when_allowed(attempt, name):
    def uses_coarser_floats(exact):
        options = attempt(name, "gpu", exact=exact).provider_options
        if name == "CUDA":
            return options.get("use_tf32") != "0"  # it is on unless switched off
        return any("fp16" in key and value == "True" for key, value in options.items())

    assert (uses_coarser_floats(exact=True), uses_coarser_floats(exact=False)) == (False, True)


@pytest.mark.parametrize("name", ["Tensorrt", "MIGraphX", "CoreML"])
def test_a_provider_that_compiles_gets_a_folder_in_the_cache_for_each_precision(attempt, name):
    def folder(exact):
        options = attempt(name, "gpu", exact=exact).provider_options
        [path] = [value for value in options.values() if str(cache_folder("devices")) in value]
        return path

    assert folder(exact=True) == folder(exact=True) != folder(exact=False)


@pytest.mark.parametrize(
    ("route", "exact", "hints", "precision"),
    [
        (providers.OPENVINO_GPU, False, {}, "FP16"),
        (providers.OPENVINO_GPU, True, {}, "ACCURACY"),
        (providers.OPENVINO_GPU, False, {"INFERENCE_PRECISION_HINT": "f32"}, "ACCURACY"),
        (providers.OPENVINO_CPU, False, {}, "ACCURACY"),  # it refuses FP16
    ],
)
def test_openvino_gets_fp16_on_a_gpu_when_allowed(route, exact, hints, precision):
    device = Device(route, route.kind, options=(("load_config", json.dumps({"GPU": hints})),))
    assert provider_options(device, SessionConfig(exact=exact))["precision"] == precision


def profile_of(options):
    return {key: value for key, value in options.items() if key.startswith("trt_profile_")}


def test_tensorrt_gets_a_profile_from_one_to_the_batch(build, sessions, tmp_path):
    def profile(shape, largest, **settings):
        model = save_classifier(tmp_path / "model.onnx", shape=shape)
        with pytest.raises(DeviceError, match="did not start"):
            ei.Predictor(model, "gpu", max_shapes={"image": largest}, **settings)
        return profile_of(sessions[-1].providers[0][1])

    build("Tensorrt")
    assert profile(("n", 3, 8, 8), (4, 3, 8, 8)) == {
        "trt_profile_min_shapes": "image:1x3x8x8",
        "trt_profile_opt_shapes": "image:4x3x8x8",
        "trt_profile_max_shapes": "image:4x3x8x8",
    }
    assert profile((4, 3, 8, 8), (4, 3, 8, 8)) == {}
    assert profile(("n", 3, "h", "w"), (4, 3, 8, 8)) == {}  # it would refuse smaller pictures
    own = {"trt_profile_max_shapes": "image:9x3x8x8"}
    assert profile(("n", 3, 8, 8), (4, 3, 8, 8), provider_options=own) == own


def test_a_graph_that_tensorrt_splits_is_run_at_both_ends(build, monkeypatch, tmp_path):
    batches = []

    class Split(ort.InferenceSession):
        def __init__(self, model, options, providers, **settings):
            self.asked, asked_options = providers[0]
            if profile_of(asked_options):
                raise RuntimeError("Following input(s) has no associated shape profiles provided")
            super().__init__(model, options, [CPU.provider])

        def get_providers(self):
            return [self.asked]

        def run(self, names, feeds):
            if self.asked != CPU.provider:
                batches.append(len(feeds["image"]))
            return super().run(names, feeds)

    build("Tensorrt")
    monkeypatch.setattr(ort, "InferenceSession", Split)
    monkeypatch.setattr(loader, "_check_placement", lambda *_: 0)
    model = save_classifier(tmp_path / "model.onnx")
    predictor = ei.Predictor(model, "gpu", max_shapes={"image": (4, 3, 8, 8)})
    assert (str(predictor.device), set(batches)) == ("TensorRT", {1, 4})


def test_only_directml_goes_without_memory_patterns_which_it_cannot_take(attempt):
    assert not attempt("Dml", "gpu").options.enable_mem_pattern
    assert attempt("CUDA", "gpu").options.enable_mem_pattern


def test_an_npu_gets_fixed_shapes_and_a_gpu_the_model_as_it_is(attempt, color_model):
    fixed = onnx.load_from_string(attempt("CoreML", "npu").model)
    assert fixed.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    assert attempt("CoreML", "gpu").model == color_model


def test_the_id_and_the_callers_options_reach_the_provider(build, sessions, color_model):
    build("Tensorrt")
    settings = {"device_id": 1, "provider_options": {"trt_fp16_enable": False}}
    with pytest.raises(DeviceError):
        ei.Classifier(color_model, mode="gpu", **settings)
    (_, tensorrt), cuda = sessions[-1].providers
    assert (tensorrt["device_id"], tensorrt["trt_fp16_enable"]) == ("1", "False")
    assert (cuda[0], cuda[1]["device_id"]) == ("CUDAExecutionProvider", "1")
    assert "trt_fp16_enable" not in cuda[1]


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_gpu_without_its_libraries_is_an_error_unless_the_cpu_was_allowed(build, color_model):
    build("CUDA")
    with pytest.raises(DeviceError, match=r"CUDA.*needs NVIDIA's driver, CUDA and cuDNN"):
        ei.Predictor(color_model, "gpu")
    assert ei.Predictor(color_model, "gpu", cpu_fallback=True).device == CPU
    assert ei.Predictor(color_model, "auto").device == CPU


@pytest.mark.parametrize(
    ("mode", "install"),
    [(9, "onnxruntime-gpu"), (10, "Android"), (11, "[qnn]"), (12, "directml"), (16, "[openvino]")],
)
def test_an_absent_device_names_what_to_install(mode, install, build):
    build()
    with pytest.raises(DeviceError, match=HardwareMode(mode).name) as refusal:
        find_devices(HardwareMode(mode))
    assert install in str(refusal.value)


def test_auto_lists_the_best_first_and_the_cpu_last(build):
    build("CUDA", "Tensorrt", "Nnapi")
    assert list(map(str, find_devices(HardwareMode.AUTO))) == ["TensorRT", "CUDA", "NNAPI", "CPU"]
    assert find_devices(HardwareMode.CPU) == [CPU]


def test_auto_keeps_a_predictor_off_devices_that_change_its_model(build, sessions, color_model):
    build("Nnapi")
    assert ei.Predictor(color_model).inputs["image"].shape[0] == "batch"
    assert {attempt.providers[0][0] for attempt in sessions} == {CPU.provider}


def test_a_broken_plugin_is_named_and_does_not_break_auto(tmp_path, monkeypatch):
    (tmp_path / f"{providers.TENSORRT_RTX.plugin}.py").write_text("raise OSError('no libcuda')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert find_devices(HardwareMode.AUTO)[-1] == CPU
    with pytest.raises(DeviceError, match="TensorRT RTX: its plugin does not load: no libcuda"):
        find_devices(HardwareMode.GPU)


def test_bad_device_ids_are_refused(build):
    build("Nnapi")
    with pytest.raises(ConfigError, match="counts from 0"):
        find_devices(HardwareMode.NNAPI, device_id=-1)
    with pytest.raises(DeviceError, match="no device 1"):
        find_devices(HardwareMode.NNAPI, device_id=1)


def test_streams_divide_the_threads():
    two_streams = SessionConfig(threads=6, streams=2)
    assert session_options(CPU, two_streams).intra_op_num_threads == 3
    callers = (("load_config", '{"CPU": {"ENABLE_CPU_PINNING": "YES"}}'),)
    device = Device(providers.OPENVINO_CPU, "CPU", options=callers)
    config = json.loads(provider_options(device, two_streams)["load_config"])["CPU"]
    assert (config["INFERENCE_NUM_THREADS"], config["NUM_STREAMS"]) == ("6", "2")
    assert config["ENABLE_CPU_PINNING"] == "YES"


@pytest.mark.parametrize(
    ("error", "is_loss", "is_sticky"),
    [
        (Exception("Exception(3) tid(1a) 887A0005 The GPU device instance"), True, False),
        (UnicodeDecodeError("utf-8", b"887a0006 Das Ger\xe4t", 16, 17, "invalid"), True, False),
        (Exception("CUDA failure 700: an illegal memory access"), True, True),
        (Exception("CUDA failure 719: unspecified launch failure"), True, True),
        (Exception("NPU crashed. SSR detected"), True, False),
        (type("DeviceReset", (Exception,), {})(), True, False),
        (Exception("CUDA failure 2: out of memory"), False, False),
        (Exception("Got invalid dimensions for input: 700"), False, False),
    ],
)
def test_device_loss_is_told_from_other_errors(error, is_loss, is_sticky):
    assert failures.is_device_loss(error) == is_loss
    assert failures.needs_new_process(error) == is_sticky
