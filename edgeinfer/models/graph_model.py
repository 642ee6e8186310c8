"""`GraphModel`: what a classifier and a detector have in common."""

from abc import abstractmethod
from typing import Self

from edgeinfer.models.model import Model, Out, Schedule
from edgeinfer.runtime.predictor import Predictor


class GraphModel(Model[Out]):
    """A model whose graph runs on a device, which it holds until it is closed."""

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """What runs the graph."""

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """The most images in one inference."""

    @abstractmethod
    def close(self) -> None:
        """Free the model and its device."""

    def schedule(self) -> Schedule:
        """Say how a stream should call `infer`, which follows from the device."""
        return Schedule.of(self.predictor, self.batch_size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
