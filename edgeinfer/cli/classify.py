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
    model: ModelOptions = ModelOptions(),
    hardware: HardwareOptions = HardwareOptions(),
    output: OutputOptions = OutputOptions(),
) -> int:
    """Classify images.

    Parameters
    ----------
    inputs
        Image files, folders, glob patterns, or - for one image on standard input.
    """
    if not inputs:
        raise ConfigError("classify needs an image, a folder, a pattern or -")
    classifier = load_classifier(model, hardware, output)
    tally = Tally()
    stats = (
        files(*inputs)
        .pipe(classify_images, classifier)
        .catch(InputError, replace=lambda error: error)
        .tap(printer(output), inline=True)
        .tap(tally.add, inline=True, name="progress")
        .run()
    )
    if output.verbose:
        show_stats(stats)
    say(f"{tally} on {classifier.predictor.placement}")
    return SOME_FAILED if tally.failed else 0
