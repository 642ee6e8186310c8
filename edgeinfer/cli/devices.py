"""`edgeinfer devices`."""

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.terminal import say, show_table
from edgeinfer.errors import DeviceError
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.survey import survey, wheel_clash


def devices(*, allow_emulation: bool = False) -> int:
    """Show what each hardware mode would run on here, or why it cannot run.

    Parameters
    ----------
    allow_emulation
        Count simulators and software adapters as devices.
    """
    if clash := wheel_clash():  # first, since a mixture of two may not even import
        say(f"edgeinfer: {clash}")
    found = survey(allow_emulation=allow_emulation)
    rows = [(mode.value, mode.name.lower(), _describe(mode, found[mode])) for mode in found]
    show_table(rows, ("", "mode", "runs on"))
    return SOME_FAILED if clash else 0


def _describe(mode: HardwareMode, device: str | DeviceError) -> str:
    if isinstance(device, DeviceError):
        return f"nothing: {str(device).removeprefix(f'no device for mode {mode.name}: ')}"
    return f"{device}, usable cores: {usable_cores()}" if mode == HardwareMode.CPU else device
