"""One look at a camera, to tell whether it works before it is relied on."""

from collections.abc import Callable, Iterator

import anyio

import edgeinfer as ei

PROBE_SECONDS = 12.0
_PLENTY_OF_PIXELS = 1920 * 1080


async def first_frame(frames: ei.Stream[ei.Frame]) -> ei.Frame:
    """Raises `DeviceError` with the cause. It logs in only once, so no account gets locked."""
    with anyio.move_on_after(PROBE_SECONDS):
        async with frames.tap(_fail_when_offline()).catch(ei.InputError).open() as run:
            async for frame in run:
                return frame
    raise ei.DeviceError("no picture came")


def is_large(size: tuple[int, int]) -> bool:
    """Whether its substream would do as well, for far less CPU."""
    width, height = size
    return width * height > _PLENTY_OF_PIXELS


@ei.stage(notices=True)
def _fail_when_offline() -> Iterator[Callable[[object], None]]:
    def hear(news: object) -> None:
        if isinstance(news, ei.Status) and not news.online:
            raise ei.DeviceError(news.cause or "no picture came")

    yield hear
