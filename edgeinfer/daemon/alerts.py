"""What needs someone's attention, for the log, the status and the page."""

from edgeinfer.daemon.build import SitePlan
from edgeinfer.daemon.renames import conflicts
from edgeinfer.daemon.state import Alert, Place, SiteState


def alerts_of(plan: SitePlan, state: SiteState) -> list[Alert]:
    alerts = list(state.damage)
    store = state.store
    if store.damaged_file:
        alerts.append(Alert(f"the store was damaged, and is kept as {store.damaged_file}"))
    if store.fault:
        alerts.append(Alert(f"nothing can be saved: {store.fault}"))
    for name, camera in plan.cameras.items():
        for region, cause in camera.set_aside.items():
            place = Place(name, region)
            is_taught = region in plan.setup.of(name).taught
            mended = "taught again" if is_taught else "given another job"
            text = f"has no state until it is {mended}, since its model does not load: {cause}"
            alerts.append(Alert(f"{place}: {text}", place if is_taught else None))
    alerts += conflicts(plan.setup.cameras, plan.written_configs)
    return alerts
