"""Writes a past into a state folder, for a daemon that starts on it afterwards."""

from contextlib import closing

from edgeinfer.daemon.config.schema import HistoryConfig
from edgeinfer.daemon.history.archive import Archive
from edgeinfer.daemon.history.entries import Entry, Pictures, Span
from edgeinfer.events import Event
from edgeinfer.findings import Visit
from edgeinfer.vision import Box, Frame, Guess, Origin

BOX = Box(0.25, 0.25, 0.5, 0.75)


def entry(
    time, camera="yard", region="door", label="open", *, duration=None, pictures=None, **more
):
    """An event, or with a `duration` a visit. Times are in seconds."""
    origin = Origin(camera, 1, time, region=region, kind="camera", box=BOX)
    top = tuple(Guess(rank, f"{label}{'?' * rank}", 0.9 / 10**rank) for rank in range(5))
    if duration is None:
        news = Event(origin, label, more.pop("previous", "shut"), 0.9, top, **more)
    else:
        news = Visit(origin, label, 0.9, duration, top, **more)
    made = Entry.of(camera, news)
    made.pictures = pictures
    return made


def span(start, end, state, camera="yard", region="door", kind="label"):
    return Span(camera, region, kind, state, int(start * 1000), int(end * 1000))


def pictures_of(image):
    return Pictures.of(Frame.of(image), BOX)


def write(state_folder, changes, **limits):
    with closing(Archive(state_folder)) as archive:
        assert archive.write(list(changes), HistoryConfig(**limits), sync=False), archive.alerts
