"""`embed`: a vector of features for each image of a stream."""

from edgeinfer.errors import ConfigError
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.embedder import Embedding
from edgeinfer.steps.run_model import run_model
from edgeinfer.stream import Stream
from edgeinfer.vision import ImageLike


def embed(images: Stream[ImageLike], model: Classifier | None = None) -> Stream[Embedding]:
    """Give the pooled features of each of `images`, in order.

    Args:
        model: A `Classifier`, which need have no classes. None is the default one.

    An image that cannot be used fails alone. A live source's frame that fails is counted, logged
    and skipped.
    """
    if model is None:
        model = Classifier()
    if not isinstance(model, Classifier):
        raise ConfigError('embed takes a classifier, such as ei.Classifier("my.onnx")')
    return run_model(images, model.embedder)
