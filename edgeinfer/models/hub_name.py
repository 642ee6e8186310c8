"""The name of a model on the Hugging Face hub: `owner/model[:variant][@revision]`."""

import re
from pathlib import PurePath
from typing import NamedTuple, Self
from urllib.parse import quote

_WORD = r"\w[\w.-]*"  # so never "..", and never hidden
_NAME = re.compile(
    rf"(?P<repository>{_WORD}/{_WORD})"
    rf"(?::(?P<variant>{_WORD}(?:/{_WORD})*))?"
    rf"(?:@(?P<revision>{_WORD}(?:/{_WORD})*))?",
    re.ASCII,
)
_FILE_SUFFIXES = {".bin", ".json", ".onnx", ".ort", ".pt", ".pth", ".safetensors", ".tflite"}


class HubName(NamedTuple):
    """A repository, with one of its ONNX files and a branch, tag or commit if they are chosen."""

    repository: str
    variant: str | None
    revision: str | None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read a name, or give None for any other text, such as the path of a model's file."""
        match = _NAME.fullmatch(text)
        if match is None or PurePath(text).suffix.lower() in _FILE_SUFFIXES:
            return None
        return cls(**match.groupdict())

    def __str__(self) -> str:
        return self.repository + self.choices

    @property
    def owner(self) -> str:
        return self.repository.partition("/")[0]

    @property
    def model(self) -> str:
        return self.repository.partition("/")[2]

    @property
    def choices(self) -> str:
        """The variant and the revision, as they are written."""
        variant = f":{self.variant}" if self.variant else ""
        revision = f"@{self.revision}" if self.revision else ""
        return variant + revision

    @property
    def stem(self) -> str:
        """A file name that every system allows, and that no other model of the owner has."""
        return self.model + quote(self.choices, safe="")
