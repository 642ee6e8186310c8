"""`POST /v1/classify`."""

from dataclasses import astuple, dataclass

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from edgeinfer.daemon.api.limits import LARGEST_BODY, PIXELS, Budget, read_body
from edgeinfer.daemon.api.replies import json_reply, whole_number
from edgeinfer.daemon.api.request_queue import RequestQueues
from edgeinfer.daemon.models import ServedModel
from edgeinfer.sinks.records import record
from edgeinfer.steps.classify import classify
from edgeinfer.steps.run_model import run_model
from edgeinfer.stream import Stream
from edgeinfer.vision import Frame, Prediction, formats
from edgeinfer.vision.detections import Detection, Detections


@dataclass(slots=True)
class _Upload:
    source: str
    content: bytes
    pixels: Budget
    taken: int = 0

    def measure(self) -> Frame:
        """The frame, once there is room to decode it."""
        frame = Frame.of(self.content, self.source)
        count = count_pixels(frame, self.content)
        self.pixels.take(count, wait=True)
        self.taken = count
        return frame


def count_pixels(frame: Frame, content: bytes) -> int:
    """Of an upload, from its header. One that has too many is refused."""
    with formats.blame(frame.source):
        kind = formats.identify(content)
        size = None if kind == "Jpeg" else formats.open_header(content, kind).size
    width, height = size or frame.picture.size  # which keeps a JPEG's header for the decoder
    if width * height > PIXELS:
        limit = f"the limit of {PIXELS // 10**6} megapixels"
        raise HTTPException(413, f"{frame.source}: {width}x{height} is over {limit}")
    return width * height


class _Form(MultiPartParser):
    spool_max_size = LARGEST_BODY  # never to disk, which may be read-only or an SD card


def images(uploads: Stream[_Upload], model: ServedModel) -> Stream[Prediction | Detections]:
    frames = uploads.map(_Upload.measure)
    if model.is_detector:
        return frames.pipe(run_model, model.detector)
    return frames.pipe(classify, model.classifier)


class ImageRoutes:
    def __init__(self, queues: RequestQueues) -> None:
        self._queues = queues
        self._pixels = Budget(PIXELS)

    async def classify(self, request: Request) -> Response:
        model = self._queues.model(request.query_params.get("model"))
        top = whole_number(request.query_params, "top")
        _ = model.image_model  # which raises for a model of tensors alone
        self._queues.check_room(model, images)  # before the body is read
        upload = _Upload(*await _read_image(request), self._pixels)
        try:
            result = await self._queues.ask(model, images, upload)
        finally:
            self._pixels.give_back(upload.taken)
            upload.content = b""  # the stream's idle workers still hold their last jobs
        if isinstance(result, Detections):
            found = [_record_of(detection) for detection in result[:top]]
            return json_reply({"source": result.source, "top": found, "model": model.name})
        if top and top != len(result.top):
            result = result.ranked(result.scores, top)
        return json_reply(record(result) | {"model": model.name})


def _record_of(detection: Detection) -> dict[str, object]:
    box = [round(edge, 6) for edge in astuple(detection.box)]
    score = round(detection.score, 6)
    return {"index": detection.index, "label": detection.label, "score": score, "box": box}


async def _read_image(request: Request) -> tuple[str, bytes]:
    """Its name and content."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return "upload", await read_body(request)
    try:
        form = await _Form(request.headers, request.stream(), max_files=1, max_fields=16).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"expected a form with one file: {error}") from None
    try:
        for option in "model", "top":
            if option in form:
                raise HTTPException(400, f"{option} goes in the URL, as in ?model=gate&top=1")
        for _, value in form.multi_items():
            if isinstance(value, UploadFile):
                return value.filename or "upload", await value.read()
    finally:
        await form.close()
    raise HTTPException(400, "the form has no file; with curl, write -F image=@photo.jpg")
