"""The public `Predictor`. The runtime lies below the hub, so its own knows only files."""

from pathlib import Path

from edgeinfer.models.hub import hub_name_of, locate
from edgeinfer.runtime import predictor


class Predictor(predictor.Predictor):
    __doc__ = predictor.Predictor.__doc__

    def _source_of(self, model: object) -> Path | bytes:
        name = hub_name_of(model)
        return super()._source_of(model if name is None else locate(str(name)))
