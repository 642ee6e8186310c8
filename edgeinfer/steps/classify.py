"""`classify`: decode, preprocess, infer and top-k, as stages of a stream."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from edgeinfer.models.classifier import Classifier
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.stream import Stream
from edgeinfer.vision import Frame, ImageLike, Origin, Prediction

_BATCH_WAIT = 0.05  # seconds that a batch waits to fill while the model has nothing else to do


class _Work(NamedTuple):
    """An image on its way through the model. It lets go of the picture, which may be large."""

    origin: Origin
    values: NDArray[Any]


def classify(images: Stream[ImageLike], model: Classifier | None = None) -> Stream[Prediction]:
    """A prediction for each image, in order. An image that cannot be read fails alone."""
    model = model or Classifier()
    cores, streams = usable_cores(), model.predictor.streams

    def preprocess(frame: Frame) -> _Work:
        return _Work(frame.origin, model.preprocess(frame))

    def infer_batch(batch: list[_Work]) -> list[_Work | Exception]:
        try:
            rows = model.infer([work.values for work in batch])
        except Exception as error:  # each image gets a failure in its own place
            return [error] * len(batch)
        return [_Work(work.origin, row) for work, row in zip(batch, rows, strict=True)]

    def infer(work: _Work) -> _Work:
        return _Work(work.origin, model.infer([work.values])[0])

    def top_k(work: _Work | Exception) -> Prediction:
        if isinstance(work, Exception):
            raise work
        return model.top_k(work.values, work.origin)

    tensors = images.map(model.decode, workers=cores).map(preprocess, inline=True)
    if model.batch_size > 1:
        batches = tensors.batch(model.batch_size, within=_BATCH_WAIT).buffer(1)
        scored = batches.map(infer_batch, workers=streams, name="infer")
        return scored.flat_map(iter, name="unbatch").map(top_k)
    # With a stream for each core, one thread takes an image all the way. No core then waits for
    # another, whichever of decoding and inference costs more.
    return tensors.map(infer, workers=streams, inline=streams == cores).map(top_k, inline=True)
