"""A video file as a camera: the frames that `files` gives, each at its time."""

import time
from contextlib import closing

from edgeinfer import log
from edgeinfer.errors import InputError
from edgeinfer.sources.live import Shot, Shots
from edgeinfer.sources.video import video_frames
from edgeinfer.stream import stopping


def played_shots(
    path: str,
    fps: float | None,
    hwaccel: str | None,
    longest_pause: float,
    name: str,
    patience: float | None = None,
) -> Shots:
    """Play the video at `path` once, as the camera called `name`.

    A gap in the recording is cut to `longest_pause` seconds. A file that gives no frame at all
    raises `InputError`.
    """
    stop = stopping()
    due = 0.0
    position: float | None = None  # of the last frame, in the recording
    try:
        with closing(video_frames(path, fps, hwaccel=hwaccel, patience=patience)) as frames:
            for frame in frames:
                seconds = frame.origin.timestamp
                assert seconds is not None
                if position is None:
                    due = time.monotonic()
                else:
                    due += min(seconds - position, longest_pause)
                position = seconds
                if stop.wait(max(0.0, due - time.monotonic())):
                    return
                yield Shot(frame.picture, time.monotonic(), frame.key)
    except InputError as error:
        if position is None:
            raise
        log.warning("video is damaged", source=name, cause=error.cause)
