"""What may be chosen or typed on the page. No choice there can name a file."""

from typing import Literal

from edgeinfer.daemon.site import Site
from edgeinfer.errors import ConfigError

LONGEST_NAME = 200


def model_choices(site: Site) -> dict[str, Literal["classifier", "detector"]]:
    """The config's image models and the default one, by their served names."""
    models = list(site.plan.models.values())
    models += [plan.models[None] for plan in site.plan.cameras.values()]
    return {
        model.name: "detector" if model.is_detector else "classifier"
        for model in models
        if model.is_classifier or model.is_detector
    }


def checked_name(text: str, what: str) -> str:
    name = text.strip()
    if not name:
        raise ConfigError(f"give the {what} a name")
    if len(name) > LONGEST_NAME or not name.isprintable() or name in (".", ".."):
        raise ConfigError(f"a {what}'s name is one line of up to {LONGEST_NAME} characters")
    return name
