"""The `embed` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.options import InferenceOptions, ModelOptions
from edgeinfer.cli.report import Tally
from edgeinfer.cli.terminal import say
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.models.embedder import Embedder
from edgeinfer.models.prepare import prepare
from edgeinfer.sinks.files.vectors import VectorFiles
from edgeinfer.sources.files import files
from edgeinfer.steps.run_model import run_model


def embed(
    *inputs: Annotated[str, Parameter(name="INPUT")],
    output: Annotated[Path, Parameter(alias="-o")] = Path("embeddings.npy"),
    fps: float | None = None,
    force: bool = False,
    model: ModelOptions = ModelOptions(),
    hardware: InferenceOptions = InferenceOptions(),
) -> int:
    """Write a vector of features for each image, and for each frame of a video.

    Parameters
    ----------
    inputs
        Image files, videos, folders, glob patterns, or - for one image on standard input.
    output
        The .npy file to write. A .csv file of the same name says where each row came from.
    fps
        How many frames to take from each second of a video. By default all.
    force
        Replace the two files even if embed did not write them.
    """
    if not inputs:
        raise ConfigError("embed needs an image, a video, a folder, a pattern or -")
    frames = files(*inputs, fps=fps)
    destination = VectorFiles(output.expanduser(), overwrite=force)
    destination.check()
    spec = prepare(model.model, **model.overrides, fold=False)
    with Embedder.open(spec, **hardware.settings) as embedder:
        tally = Tally()

        def report(error: InputError) -> None:
            tally.add(error)
            say(f"edgeinfer: {error}")

        embeddings = run_model(frames, embedder).catch(InputError, do=report, inline=True)
        rows = destination.write(embeddings.tap(tally.add, inline=True))
        say(f"{tally} on {embedder.predictor.placement}")
    say(f"wrote {destination.path} and {destination.list_path}" if rows else "wrote nothing")
    return SOME_FAILED if tally.failed or not rows else 0
