"""Two kinds of camera with the same controls. Each shows red and blue in turn."""

import io
import random
from contextlib import ExitStack

from PIL import Image

from edgeinfer.testing import LoopbackCamera
from tests.servers import MediaMtx, Publisher, free_port, write_video

COLORS = ("red", "blue")
SIZES = ((160, 120), (320, 180), (96, 128))
FPS = 10
HOLD = 2  # seconds for each colour


def jpeg(color, size=SIZES[0]):
    Image.new("RGB", size, color).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def damaged(data, intact=2):
    """Cut short, or with noise from some point on."""
    kept = random.randrange(intact, len(data))
    return data[:kept] + random.choice([b"", random.randbytes(len(data) - kept)])


def damaged_h264(packet):
    """Spares the units' headers: mediamtx would repeat for ever what looks like a parameter set."""
    last = 0
    while (end := last + 4 + int.from_bytes(packet[last : last + 4])) < len(packet):
        last = end
    return damaged(packet, last + 6)


class MjpegCamera(LoopbackCamera):
    def __init__(self):
        self.size = SIZES[0]
        super().__init__(jpeg(COLORS[0]), fps=FPS, port=free_port())
        self.damage(False)

    def damage(self, is_on):
        reel = [jpeg(color, self.size) for color in COLORS for _ in range(HOLD * FPS)]
        self.show(*(map(damaged, reel) if is_on else reel))

    def resize(self, size):
        """Within the connection."""
        self.size = size
        self.damage(False)


class RtspCamera:
    """H.264 through a mediamtx of its own."""

    def __init__(self, folder):
        self._videos = {
            size: write_video(
                folder / f"{size[0]}.mp4",
                (Image.new("RGB", size, color) for color in COLORS for _ in range(HOLD * FPS)),
                fps=FPS,
                key_every=FPS,
            )
            for size in SIZES
        }
        self.size, server = SIZES[0], MediaMtx()
        self.url, self.port = server.url(), server.port
        self.start, self.stop = server.start, server.stop
        self._server, self._publisher = server, Publisher(self.url, self._videos[self.size])

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self._server)
            stack.enter_context(self._publisher)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def stall(self):
        self._publisher.stalled = True

    def resume(self):
        self._publisher.stalled = False

    def damage(self, is_on):
        self._publisher.damage = damaged_h264 if is_on else None

    def resize(self, size):
        """With a restart, as when a camera's settings are saved."""
        self.size, self._publisher.video = size, self._videos[size]
        self._server.restart()
