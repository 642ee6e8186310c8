"""What a graph says of itself, as plain data that can be cached and read without onnx."""

from msgspec import Struct

CARD_KEY = "edgeinfer.card"  # in a model's metadata

# What `recurrent.expose_state` adds to a graph.
STATE_PREFIX = "edgeinfer.state."
STATE_OUTPUT_SUFFIX = ".next"
RESET_INPUT = "edgeinfer.reset"
READS_PADDING = "edgeinfer.reads_padding"  # in the metadata, if a node has no sequence_lens


class Port(Struct, frozen=True):
    """One input or output of a graph."""

    name: str
    dtype: str  # NumPy's name for it
    shape: tuple[int | None, ...] | None  # None for a dynamic size, or an unknown rank
    quantization: tuple[float, int] | None = None  # scale and zero point
    is_probability: bool = False  # it comes from a softmax or a sigmoid
    labels: tuple[str, ...] | None = None  # those that a ZipMap gives to its values

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.name!r} ({self.dtype} [...])"
        sizes = ", ".join(str(size or "?") for size in self.shape)
        return f"{self.name!r} ({self.dtype} [{sizes}])"


class Signature(Struct, frozen=True):
    """The inputs, the outputs and the metadata of a graph."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    metadata: dict[str, str]
