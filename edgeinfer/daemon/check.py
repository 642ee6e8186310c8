"""`serve --check`: everything that a start would do, short of starting."""

from edgeinfer.daemon.alerts import alerts_of
from edgeinfer.daemon.build import SitePlan, empty_plan, plan_site
from edgeinfer.daemon.config.listening import check_server
from edgeinfer.daemon.config.mistakes import Mistakes
from edgeinfer.daemon.config.schema import Config
from edgeinfer.daemon.migration import migrate
from edgeinfer.daemon.models import TaughtModels
from edgeinfer.daemon.state import Alert, SiteState


def check_site(config: Config) -> tuple[SitePlan, list[Alert]]:
    """Raises with every mistake. It writes nothing, and works beside a running daemon."""
    state_folder = config.server.state
    state = SiteState.copy_of(state_folder)
    migrate(state, state_folder)
    nothing_known = empty_plan(Config())  # so that an absent source is a mistake
    mistakes = Mistakes()
    with mistakes.at("server"):
        check_server(config.server)
    with mistakes.at(""):
        plan = plan_site(config, state.setup, TaughtModels(state_folder), nothing_known)
    mistakes.raise_any()
    return plan, alerts_of(plan, state)
