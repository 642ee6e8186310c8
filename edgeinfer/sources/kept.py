"""Video that is kept as packets, and decoded only if its pixels are asked for."""

import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

import av
from av.video.codeccontext import VideoCodecContext

from edgeinfer.sources.timeline import Packet
from edgeinfer.sources.video_display import Display
from edgeinfer.sources.yuv import VideoPicture
from edgeinfer.vision.orientation import PixelBox, Size
from edgeinfer.vision.pictures import BadPicture, Picture, Pixels
from edgeinfer.vision.specs import Interpolation


class PacketGroup:
    """A key frame's packet and those after it, of the video called `source`.

    One thread adds packets, and any may ask for pixels. The packets are then decoded in order, as
    far as needed, and each picture on the way that somebody still holds gets its pixels too.

    Args:
        new_codec: Makes a decoder for this group alone.
        size: Of its pictures, as they are shown.
    """

    def __init__(
        self, new_codec: Callable[[], VideoCodecContext], source: str, display: Display, size: Size
    ) -> None:
        self.nbytes = 0
        self._new_codec = new_codec
        self._source = source
        self._display = display
        self._size = size
        self._packets: list[Packet] = []
        self._waiting = WeakValueDictionary[int, KeptPicture]()  # by the index of their packets
        self._lock = threading.Lock()
        self._codec: VideoCodecContext | None = None
        self._next = 0  # the index of the packet that the decoder gets next

    def add(self, packet: Packet) -> "KeptPicture":
        """Keep the next packet, and give its picture.

        With B-frames, a picture comes out only after a few more packets. To ask for its pixels
        before those are added works, but the next picture is then decoded from the key frame.
        """
        index = len(self._packets)
        picture = KeptPicture(self, index, self._size)
        self._waiting[index] = picture
        self._packets.append(packet)
        self.nbytes += packet.size
        return picture

    def decode(self, index: int) -> None:
        """Give the picture of that packet its pixels, or the news that it has none."""
        with self._lock:
            while index in self._waiting:
                if self._codec is None:
                    self._codec = self._new_codec()
                    self._next = 0
                if self._next < len(self._packets):
                    self._feed(self._codec)
                else:
                    self._deliver(self._codec, None)
                    self._codec = None  # a drained decoder cannot go on
                    self._resolve(index, None)

    def _feed(self, codec: VideoCodecContext) -> None:
        index = self._next
        self._next += 1
        packet = av.Packet(self._packets[index])
        packet.pts = index  # by which its frame is known: a camera's own times may be missing
        codec.skip_frame = "DEFAULT" if index in self._waiting else "NONREF"
        if not self._deliver(codec, packet):
            self._resolve(index, None)

    def _deliver(self, codec: VideoCodecContext, packet: "Packet | None") -> bool:
        """Hand out the frames that come of `packet`. False if the decoder refuses it."""
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            return False
        for frame in frames:
            if frame.pts is not None:
                self._resolve(frame.pts, None if frame.is_corrupt else frame)
        return True

    def _resolve(self, index: int, frame: av.VideoFrame | None) -> None:
        picture = self._waiting.pop(index, None)
        if picture is None:
            return
        if frame is None:
            picture.content = BadPicture(self._source, "has a damaged frame")
        else:
            picture.content = VideoPicture(frame, self._source, self._display)


class KeptPicture:
    """A picture of a `PacketGroup`. Its size is known without decoding."""

    def __init__(self, group: PacketGroup, index: int, size: Size) -> None:
        self.content: PacketGroup | Picture = group  # once decoded, it lets go of the packets
        self.size = size
        self._index = index

    @property
    def nbytes(self) -> int:
        """The bytes of pixels that it holds now."""
        content = self.content
        return content.nbytes if isinstance(content, VideoPicture) else 0

    def render(self, box: PixelBox, size: Size, interpolation: Interpolation) -> Pixels:
        while isinstance(content := self.content, PacketGroup):
            content.decode(self._index)
        return content.render(box, size, interpolation)
