"""The worker that masks each camera's newest frame. No other is given raw pixels."""

import io
from collections.abc import Iterator

from PIL import Image

from regrasp.align.camera import without_transport
from regrasp.core.arrays import ByteArray
from regrasp.core.records import STAMP, Frame, group_by
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.keyframes import LiveSearch
from regrasp.deidentify.paint import Painter
from regrasp.deidentify.pictures import Detection, as_rgb8
from regrasp.deidentify.redact import STREAM_ERRORS
from regrasp.deidentify.weights import DetectorError
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp_node.decoder import LiveDecoder
from regrasp_node.live.parcels import MaskedPicture, Parcel, Report, Setup, Withheld
from regrasp_node.live.readers import Readers
from regrasp_node.observer import Message

JPEG_QUALITY = 85
LONGEST_TRANSIT_NS = NS_PER_S // 2
"""A stamp that is older than this when it comes is on another clock."""


class Masker:
    grace_s = 0.0

    def __init__(self, setup: Setup) -> None:
        self._faults: dict[str, str] = {}
        self._decoder, self._headers = LiveDecoder(setup.profile), Readers(setup.profile.logs)
        self._use(setup.profile.privacy)

    @property
    def problems(self) -> list[str]:
        return list(self._faults.values())

    def take(self, parcels: list[Parcel]) -> Iterator[Report]:
        for setup in (parcel for parcel in parcels if isinstance(parcel, Setup)):
            self._use(setup.profile.privacy)
        messages = (parcel for parcel in parcels if isinstance(parcel, Message))
        for stream, own in group_by(messages, lambda message: message.topic.name).items():
            try:
                if picture := self._newest(sorted(own, key=lambda message: message.time_ns)):
                    self._faults.pop(stream, None)
                    yield picture
            except STREAM_ERRORS as error:
                self._searches.pop(stream, None)
                cause = str(error).removesuffix(".")
                self._faults[stream] = f"{stream} is not shown, as it cannot be masked: {cause}."
                yield Withheld(stream)

    def _use(self, settings: PrivacySettings) -> None:
        self._settings = settings
        self._searches: dict[str, LiveSearch] = {}
        self._detectors: Detectors | str
        try:
            self._detectors = Detectors(settings)
        except DetectorError as error:
            self._detectors = str(error)

    def _newest(self, messages: list[Message]) -> MaskedPicture | None:
        """Every packet of a video is decoded. It has no picture before its first key frame."""
        frames: tuple[Frame, ...] = ()
        for message in messages:
            reading = self._decoder.decode(message.topic, message.time_ns, message.payload)
            frames = reading.frames or frames
        if not frames:
            return None
        stream, time_ns = messages[-1].topic.name, frames[-1].log_time_ns
        masked = self._masked(stream, Frame(time_ns, as_rgb8(frames[-1].data)))
        Image.fromarray(masked).save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
        reader, batch = self._headers.open(messages[-1:])
        [header] = reader.tables(batch)[0].to_pylist()
        taken_ns = header[STAMP] if 0 <= time_ns - header[STAMP] <= LONGEST_TRANSIT_NS else time_ns
        frame_id, size = header.get("frame_id") or "", (masked.shape[1], masked.shape[0])
        return MaskedPicture(stream, time_ns, taken_ns, frame_id, size, jpeg.getvalue())

    def _masked(self, stream: str, frame: Frame) -> ByteArray:
        is_declared = is_listed(stream, self._settings.no_people)
        found = [] if is_declared else self._detect(stream, frame)
        return Painter(_with_zones_of(stream, self._settings), stream).paint(frame.data, found)

    def _detect(self, stream: str, frame: Frame) -> list[Detection]:
        if isinstance(self._detectors, str):
            raise DetectorError(self._detectors)
        if stream not in self._searches:
            self._searches[stream] = LiveSearch(self._detectors)
        return self._searches[stream].detect(frame)


def _with_zones_of(stream: str, settings: PrivacySettings) -> PrivacySettings:
    """A zone also holds for its camera's raw or compressed topic, and for all that share that."""
    camera = without_transport(stream).lstrip("/")
    alike = (
        zones
        for pattern, zones in settings.zones.items()
        if any(is_listed(name, [without_transport(pattern)]) for name in (camera, f"/{camera}"))
    )
    zones = (*settings.zones_of(stream), *(zone for own in alike for zone in own))
    return settings.model_copy(update={"zones": {stream: zones}})
