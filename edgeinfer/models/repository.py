"""The files of one commit of a repository on the Hugging Face hub."""

import re
import sys
from pathlib import Path, PurePosixPath

import huggingface_hub as hub
from huggingface_hub import constants, errors

from edgeinfer.errors import ModelError
from edgeinfer.models.hub_name import HubName

constants.HF_HUB_DISABLE_TELEMETRY = True  # the variable counts only before the client's import

CONFIG = "config.json"
WEIGHTS = "model.safetensors"

_COMMIT = re.compile("[0-9a-f]{40}")
_LEADS_OUT = re.compile(r"^/|[\\:\0]|(^|/)\.\.(/|$)")
_LARGEST_WEIGHTS = 2**31  # what one ONNX file can hold
_TIMEOUT_SECONDS = 10


class NotOnHubError(ModelError):
    """The hub answers, but has no such file."""


class Repository:
    """Fetches files into the hub client's cache. The first one settles the commit of the rest.

    Args:
        name: The model.
        commit: What an earlier use of that name fetched, if it is known.
    """

    def __init__(self, name: HubName, commit: str | None = None) -> None:
        self.name = name
        self.revision = commit or name.revision or "main"
        if not commit and not name.revision:
            config = self.cached(CONFIG)
            if config is not None:
                self._pin(config, CONFIG)

    def list_files(self) -> list[str]:
        """Ask the hub for the paths of its files."""
        try:
            info = hub.model_info(
                self.name.repository, revision=self.revision, timeout=_TIMEOUT_SECONDS
            )
        except Exception as error:  # the client's HTTP library differs between its versions
            raise self._explained(error) from error
        return [file.rfilename for file in info.siblings or ()]

    def fetch(self, file: str, *, afresh: bool = False) -> Path:
        """Give the client's copy of `file`. With `afresh`, an earlier copy is not trusted."""
        if _LEADS_OUT.search(file):
            raise ModelError(f"{self.name}: it names a file outside its folder: {file!r}")
        is_pinned = _COMMIT.fullmatch(self.revision)
        cached = self.cached(file) if is_pinned and not afresh else None
        path = cached or self._download(file, afresh)
        self._pin(path, file)
        return path

    def cached(self, file: str) -> Path | None:
        """Give the client's copy of `file` if it has one, without asking the hub."""
        try:
            path = hub.try_to_load_from_cache(self.name.repository, file, revision=self.revision)
        except (OSError, errors.HFValidationError) as error:
            raise self._explained(error) from error
        return Path(path) if isinstance(path, str) else None

    def _download(self, file: str, afresh: bool) -> Path:
        repository = self.name.repository
        try:
            # Asking first fails at once; the download would retry for half a minute.
            url = hub.hf_hub_url(repository, file, revision=self.revision)
            size = hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS).size or 0
            if file == WEIGHTS and size > _LARGEST_WEIGHTS:
                raise ModelError(f"{self.name}: its weights are over 2 GB: choose a smaller model")
            if not file.endswith(".json"):  # the client's progress bar shows only in a terminal
                print(f"Downloading {self.name} ({size / 1e6:.0f} MB)", file=sys.stderr)
            return Path(
                hub.hf_hub_download(repository, file, revision=self.revision, force_download=afresh)
            )
        except ModelError:
            raise
        except Exception as error:
            raise self._explained(error) from error

    def _pin(self, path: Path, file: str) -> None:
        """The client keeps the files of each commit in a folder of that name."""
        self.revision = path.parents[len(PurePosixPath(file).parts) - 1].name

    def _explained(self, error: Exception) -> ModelError:
        name = self.name
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if isinstance(error, errors.GatedRepoError):
            return ModelError(f"{name}: it is gated: accept its terms on the hub, and set HF_TOKEN")
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            what = "model or revision" if name.revision else "model"
            kind = NotOnHubError if status == 404 else ModelError
            return kind(
                f"{name}: no such file, and the hub has no such {what}, or none that is open to "
                "you: check the spelling, or set HF_TOKEN for a private model"
            )
        cause = str(error).partition("\n")[0] or type(error).__name__
        return ModelError(
            f"{name}: cannot download it, as its first use needs ({cause}); "
            "for an offline device, run `edgeinfer export` elsewhere and copy the file"
        )
