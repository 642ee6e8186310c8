"""The options that commands share."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from edgeinfer.errors import ConfigError
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.vision import Box


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: Annotated[str, Parameter(alias="-m")] = DEFAULT_MODEL
    """A hub name or an ONNX file."""
    labels: Path | None = None
    """A label a line, a JSON list, or a config.json with id2label."""
    preset: str | None = None
    """Normalisation for a model without a card: imagenet, raw, unit, signed or caffe."""
    card: Path | None = None
    """A JSON file of settings that override the model's own card."""

    @property
    def overrides(self) -> dict[str, Any]:
        return {"labels": self.labels, "preset": self.preset, "card": self.card}


@Parameter(name="*", group="Hardware")
@dataclass(frozen=True, kw_only=True)
class HardwareOptions:
    mode: str = "auto"
    """A hardware mode by name or number, such as cpu, cpu_2_thread or gpu."""
    device_id: int | None = None
    """Which device, where the mode has several."""
    provider_option: list[str] | None = None
    """KEY=VALUE for the ONNX Runtime provider. It can be given several times."""
    allow_emulation: bool = False
    """Count simulators and software adapters as devices."""
    cpu_fallback: bool = False
    """Use the CPU while the device is absent or keeps failing."""
    isolate: bool = False
    """Run the model in a worker process, which is replaced if it hangs or crashes."""

    @property
    def settings(self) -> dict[str, Any]:
        """As keyword arguments for a `Classifier` or a `Predictor`."""
        settings = asdict(self)
        pairs = [option.split("=", 1) for option in settings.pop("provider_option") or ()]
        if wrong := [pair[0] for pair in pairs if len(pair) == 1]:
            raise ConfigError(f"--provider-option takes KEY=VALUE, not {wrong[0]!r}")
        return settings | {"provider_options": dict(pairs)}


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    top: int = 5
    """How many classes to give for each image."""
    format: Literal["table", "jsonl", "csv", "pipe"] = "table"
    """`pipe` is one line of labels, a|b|c|d|e, for each image."""
    verbose: Annotated[bool, Parameter(alias="-v")] = False
    """Log what happens, and end with each stage's counts and times."""


def parse_region(text: str) -> tuple[str, Box]:
    """From NAME=LEFT,TOP,RIGHT,BOTTOM. The name may be left out."""
    name, _, edges = text.rpartition("=")
    try:
        left, top, right, bottom = map(float, edges.split(","))
    except ValueError:
        raise ConfigError(f"a region looks like door=0.1,0.2,0.4,0.9, not {text!r}") from None
    return name or "region", Box(left, top, right, bottom)


def show_logs(verbose: bool) -> None:
    if verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("edgeinfer").setLevel(logging.DEBUG)


def load_classifier(
    model: ModelOptions, hardware: HardwareOptions, output: OutputOptions = OutputOptions()
) -> Classifier:
    show_logs(output.verbose)
    return Classifier(model.model, **model.overrides, **hardware.settings, top=output.top)
