"""The running cameras and their sinks, and the switch from one set of plans to the next."""

from collections.abc import Mapping

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.daemon.installation import describe
from edgeinfer.daemon.runner import CameraRunner, Listener, News
from edgeinfer.daemon.sink_plan import SinkPlan
from edgeinfer.daemon.sinks import SharedSinks
from edgeinfer.errors import DeliveryError
from edgeinfer.sinks.mqtt.installation import Installation
from edgeinfer.steps import readings
from edgeinfer.store import Store


class RunningCameras:
    """Use it on the event loop only, and make one change at a time."""

    def __init__(self) -> None:
        self.runners: dict[str, CameraRunner] = {}
        self.sinks = SharedSinks()
        self.listeners: list[Listener] = []  # told of all news; must not block

    async def switch_to(
        self,
        plans: Mapping[str, CameraPlan],
        sinks: Mapping[str, SinkPlan],
        installation: Installation | None,
        tasks: TaskGroup,
    ) -> None:
        """Restart only what differs. A site without cameras or a broker has no `installation`."""
        stale = [one for one in self.runners.values() if one.plan != plans.get(one.name)]
        await self._stop(stale, successors=plans)
        if installation is None:
            await to_thread.run_sync(self.sinks.switch_to, sinks, None)
            return
        store = installation.store
        await to_thread.run_sync(_forget_removed, store, plans)
        installation.set_cameras({name: describe(plan) for name, plan in plans.items()})
        self.sinks.keep_only(installation)
        await to_thread.run_sync(self.sinks.switch_to, sinks, store)
        self.runners = {name: self._run(plan, store, tasks) for name, plan in plans.items()}

    async def stop(self) -> list[DeliveryError]:
        """Stop everything, and say what the sinks have lost."""
        await self._stop(list(self.runners.values()), successors={})
        self.runners = {}
        return await to_thread.run_sync(self.sinks.switch_to, {}, None)

    def _run(self, plan: CameraPlan, store: Store, tasks: TaskGroup) -> CameraRunner:
        old = self.runners.get(plan.name)
        if old and old.plan == plan:
            return old
        runner = CameraRunner(plan, store, self.sinks, self._announce)
        if old:
            runner.go_on_from(old)
        if plan.config.enabled:
            runner.start(tasks)
        return runner

    async def _stop(
        self, runners: list[CameraRunner], successors: Mapping[str, CameraPlan]
    ) -> None:
        async with anyio.create_task_group() as stopping:
            for runner in runners:
                stopping.start_soon(runner.stop)
        for runner in runners:
            successor = successors.get(runner.name)
            goes_on = successor is not None and successor.config.enabled
            if runner.plan.config.enabled and not goes_on:
                await runner.announce_offline("switched off")

    def _announce(self, camera: str, news: News) -> None:
        for listener in self.listeners:
            listener(camera, news)


def _forget_removed(store: Store, plans: Mapping[str, CameraPlan]) -> None:
    """Forget the last labels of the cameras and regions that are gone, or now have visits."""
    for name in {key[1] for key in store.keys("reading")}:
        plan = plans.get(name)
        if plan is None:
            readings.forget(store, name)
        elif not plan.config.steps:  # which may make regions of their own
            states = [region for region in plan.regions if not plan.has_visits(region)]
            readings.forget(store, name, but=states)
