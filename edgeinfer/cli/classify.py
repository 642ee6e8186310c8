from typing import Annotated

from cyclopts import Parameter

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.options import HardwareOptions, ModelOptions, OutputOptions, load_classifier
from edgeinfer.cli.report import Tally, printer, show_stats
from edgeinfer.cli.terminal import say
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.sources.files import files
from edgeinfer.steps.classify import classify as classify_images


def classify(
    *inputs: Annotated[str, Parameter(name="INPUT")],
    fps: float | None = None,
    model: ModelOptions = ModelOptions(),
    hardware: HardwareOptions = HardwareOptions(),
    output: OutputOptions = OutputOptions(),
) -> int:
    """Classify images and videos.

    Parameters
    ----------
    inputs
        Image files, videos, folders, glob patterns, or - for one image on standard input.
    fps
        How many frames to take from each second of a video. By default all.
    """
    if not inputs:
        raise ConfigError("classify needs an image, a video, a folder, a pattern or -")
    frames = files(*inputs, fps=fps)
    classifier = load_classifier(model, hardware, output)
    tally = Tally()
    stats = (
        frames.pipe(classify_images, classifier)
        .catch(InputError, replace=lambda error: error)
        .tap(printer(output), inline=True)
        .tap(tally.add, inline=True, name="progress")
        .run()
    )
    if output.verbose:
        show_stats(stats)
    say(f"{tally} on {classifier.predictor.placement}")
    return SOME_FAILED if tally.failed else 0
