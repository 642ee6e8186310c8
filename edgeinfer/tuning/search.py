"""The order in which set-ups are tried. Each step starts from the best of the one before."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edgeinfer.errors import DeviceError, InputError, ModelError
from edgeinfer.graph.files import read_model
from edgeinfer.models.export import embed_card
from edgeinfer.models.prepare import prepare
from edgeinfer.models.spec import ModelSpec
from edgeinfer.models.tuned import set_tuning
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.int8_overflow import int8_saturates
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.quantize import Scheme
from edgeinfer.tuning.accuracy import Sample, cascaded, scores_of
from edgeinfer.tuning.calibration import Calibration
from edgeinfer.tuning.candidates import (
    Graph,
    Setup,
    Target,
    arrangements,
    first_pass_sizes,
    has_reduced_float,
)
from edgeinfer.tuning.int8_head import quantize_head
from edgeinfer.tuning.ranking import Ranking
from edgeinfer.tuning.timing import Goal
from edgeinfer.vision.scores import Scores

_FLOAT_SHARES = (0, 0.125, 0.375)  # of the layers: each is tried only if the one before it fails
_LOWEST_FOR_SMALL = 0.5  # threshold
_LOWEST_FOR_FIRST_PASS = 0.4  # a model is less sure of a shrunk picture, even where it is right


class _Halves(NamedTuple):
    """A set-up's scores on each half of the images."""

    sample: Scores
    validation: Scores


@dataclass
class Search:
    """Makes candidates, and hands each to `ranking`. Their files go to the `scratch` folder."""

    ranking: Ranking
    scratch: Path
    sample: Sample  # the images to calibrate on, and to find thresholds on
    hardware: HardwareSettings
    progress: Callable[[str], None]
    _known_scores: dict[str, _Halves] = field(default_factory=dict, init=False)

    def try_precisions(self, spec: ModelSpec, targets: list[Target]) -> None:
        """Try the model as it is, and then in int8, on each of `targets`."""
        name = "float" if spec.model_encoding.dtype.startswith("float") else "original"
        for device, settings in targets:
            if has_reduced_float(device):
                self.ranking.measure(Setup(Graph(f"reduced {name}", spec), settings))
                settings = replace(settings, exact=True)
            self.ranking.measure(Setup(Graph(name, spec), settings))

        calibration = self._calibrate(spec, "int8")
        if calibration is None:
            return
        for device, settings in targets:
            schemes = [Scheme.of(device.route)]
            if device.is_cpu and int8_saturates():  # full weights need slower kernels there
                schemes.append(Scheme(seven_bits=True))
            needs_int8 = settings.mode == HardwareMode.DSP
            for scheme in schemes:
                for graph in self._int8_graphs(calibration, scheme, _FLOAT_SHARES):
                    if self.ranking.measure(Setup(graph, settings), ignore_speed=needs_int8):
                        break

    def try_int8_head(self) -> Setup:
        """Try the best with an int8 head, and give the set-up that cascades should end in.

        That has the int8 head even if it gained too little alone, since a first pass runs it twice.
        """
        best = self.ranking.best
        precision, spec = best.setup.graph
        model = read_model(spec.path)
        if not best.model.predictor.device.is_cpu or not quantize_head(model):
            return best.setup
        set_tuning(model, None)
        embed_card(model, spec.card)
        graph = self._graph(f"{precision} with an int8 head", model.SerializeToString())
        setup = dataclasses.replace(best.setup, graph=graph)
        is_accurate = self.ranking.measure(setup)
        if is_accurate and self.ranking.is_as_fast(self.ranking.rows[-1]):
            return setup
        return best.setup

    def try_cascades(self, large: Setup, small_spec: ModelSpec) -> None:
        """Try a small model ahead of `large`."""
        graphs = [Graph("float", small_spec)]
        calibration = self._calibrate(small_spec, "int8 small")
        if calibration is not None:
            scheme = Scheme.of(self.ranking.best.model.predictor.device.route)
            graphs += self._int8_graphs(calibration, scheme, float_shares=(0,))
        for graph in graphs:
            cascade = dataclasses.replace(large, small=graph)
            self._try_thresholds(f"{graph.precision} small", cascade, large, _LOWEST_FOR_SMALL)

    def try_first_passes(self, full: Setup) -> None:
        """Try the graph of `full` on a smaller input, ahead of itself."""
        for width, height in first_pass_sizes(full.graph.spec):
            name = f"first pass at {width}x{height}"
            cascade = dataclasses.replace(full, first_size=(width, height))
            try:
                self._try_thresholds(name, cascade, full, _LOWEST_FOR_FIRST_PASS)
            except (DeviceError, InputError, ModelError) as error:  # as a transformer raises
                self.ranking.refuse(name, f"does not run at that size: {error}")
                return

    def try_arrangements(self, goal: Goal) -> None:
        """Try other numbers of streams and threads, and other batch sizes."""
        for change in arrangements(self.ranking.best.model, goal):
            best = self.ranking.best
            settings = replace(best.setup.settings, **change)
            setup = dataclasses.replace(best.setup, settings=settings)
            # Only batches can change an answer: an int8 head rounds all of one alike.
            self.ranking.measure(setup, None if "batch_size" in change else best.scores)

    def _try_thresholds(self, name: str, cascade: Setup, last: Setup, lowest: float) -> None:
        """Measure `cascade`, which ends in `last`, at thresholds that are found on the sample."""
        self.progress(f"{name}: finding the threshold")
        first_scores = self._scores(cascade)  # at a threshold of 0, its first stage always answers
        last_scores = self._scores(last)
        keep = self.ranking.keep
        thresholds = self.sample.thresholds(first_scores.sample, last_scores.sample, keep, lowest)
        if not thresholds:
            self.ranking.refuse(name, "no threshold keeps the accuracy")
        for threshold in thresholds:
            scores = cascaded(first_scores.validation, last_scores.validation, threshold)
            if self.ranking.measure(dataclasses.replace(cascade, threshold=threshold), scores):
                break

    def _scores(self, setup: Setup) -> _Halves:
        name = str(setup)
        if name not in self._known_scores:
            with setup.load(self.hardware) as model:
                self._known_scores[name] = _Halves(
                    scores_of(model, self.sample.paths),
                    scores_of(model, self.ranking.validation.paths),
                )
        return self._known_scores[name]

    def _calibrate(self, spec: ModelSpec, row_name: str) -> Calibration | None:
        self.progress(f"calibrating {spec.name}")
        try:
            return Calibration(spec, self.sample.paths)
        except ModelError as error:
            self.ranking.refuse(row_name, str(error))
            return None

    def _int8_graphs(
        self, calibration: Calibration, scheme: Scheme, float_shares: tuple[float, ...]
    ) -> Iterator[Graph]:
        for share in float_shares:
            name = "int8"
            if scheme.seven_bits:
                name += " (7-bit weights)"
            if share:
                name += f" with {share:.0%} in float"
            try:
                content = calibration.int8(scheme, share)
            except ModelError as error:
                self.ranking.refuse(name, str(error))
                return
            yield self._graph(name, content)

    def _graph(self, name: str, content: bytes) -> Graph:
        path = self.scratch / f"{hashlib.sha256(content).hexdigest()}.onnx"
        if not path.exists():  # another device may be running it
            path.write_bytes(content)
        return Graph(name, replace(prepare(path), name=name))
