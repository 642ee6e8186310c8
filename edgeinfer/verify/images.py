"""A classifier's answers for a folder of images, beside a reference's and the folders' own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from edgeinfer.errors import InputError
from edgeinfer.models.classifier import Classifier
from edgeinfer.runtime.devices import CPU
from edgeinfer.runtime.predictor import Predictor
from edgeinfer.sources.files import find_images
from edgeinfer.vision import Prediction


@dataclass
class Comparison:
    """The best class for each image, by its path, on the device and on the reference."""

    got: dict[str, int] = field(default_factory=dict)
    expected: dict[str, int] = field(default_factory=dict)
    failed: int = 0
    on_reference: int = 0  # images for which the device was the reference itself
    worst: float = -1.0  # difference in any one probability
    worst_at: str = ""

    def add(self, path: str, got: Prediction, expected: Prediction) -> None:
        """Note the two answers for one image."""
        self.got[path] = got.top[0].index
        self.expected[path] = expected.top[0].index
        difference = float(abs(got.scores - expected.scores).max())
        if difference > self.worst:
            self.worst = difference
            self.worst_at = path


def is_reference(predictor: Predictor) -> bool:
    """Whether it runs where the reference does, by choice or for want of its device."""
    device = predictor.device
    return predictor.health == "fallback" or (device.route, device.name) == (CPU.route, CPU.name)


def compare_images(
    folder: Path, device: Classifier, reference: Classifier, on_error: Callable[[InputError], None]
) -> Comparison:
    """Classify each image of `folder` with both. `on_error` is told of each that fails."""
    comparison = Comparison()
    for path in find_images(str(folder)):
        try:
            frame = device.decode(path)
            got = device(frame)
            comparison.add(path, got, got if reference is device else reference(frame))
            if is_reference(device.predictor):
                comparison.on_reference += 1
        except InputError as error:
            comparison.failed += 1
            on_error(error)
    if not comparison.got and not comparison.failed:
        raise InputError(str(folder), "holds no images")
    return comparison


def paired(truth: Mapping[str, int], answers: Mapping[str, int]) -> tuple[list[int], list[int]]:
    """The true and the answered class of each image that has both."""
    paths = [path for path in answers if path in truth]
    return [truth[path] for path in paths], [answers[path] for path in paths]
