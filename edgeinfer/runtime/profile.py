"""What ONNX Runtime's profiler recorded."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from edgeinfer.cache import write_atomically


class LayerTime(NamedTuple):
    name: str
    operator: str
    provider: str
    calls: int
    seconds: float  # of all the calls


@dataclass(frozen=True)
class Profile:
    name: str
    metadata: Mapping[str, Any]
    events: list[dict[str, Any]] = field(default_factory=list, repr=False)  # of a Chrome trace

    def layers(self) -> list[LayerTime]:
        """Each node of the graph as it ran, after optimisation. The costliest comes first."""
        durations = defaultdict(list)
        for event in self.events:
            if event["cat"] == "Node" and (name := event["name"]).endswith("_kernel_time"):
                layer = name.removesuffix("_kernel_time"), event["args"]["op_name"]
                durations[*layer, event["args"]["provider"]].append(event["dur"] / 1e6)
        layers = (LayerTime(*layer, len(times), sum(times)) for layer, times in durations.items())
        return sorted(layers, key=lambda layer: -layer.seconds)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace that Perfetto and chrome://tracing open."""
        trace = {"traceEvents": self.events, "otherData": {"name": self.name, **self.metadata}}
        write_atomically(Path(path), json.dumps(trace, default=str).encode())
