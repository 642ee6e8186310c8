"""The engine: typed streams of stages joined by bounded queues. It knows nothing of images."""

from edgeinfer.stream.item import Notice
from edgeinfer.stream.run import Run
from edgeinfer.stream.stages import Stage, stage
from edgeinfer.stream.station import stopping
from edgeinfer.stream.stats import StageStats
from edgeinfer.stream.stream import Stream, merge

__all__ = ["Notice", "Run", "Stage", "StageStats", "Stream", "merge", "stage", "stopping"]
