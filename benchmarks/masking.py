"""What masking costs around its detectors: decoding, painting, counting, encoding and storing.

python -m benchmarks.masking CLIP [--minutes 0.5 2] [--detectors] [--keep FOLDER]

CLIP is scaled to 640 x 480 at 30 Hz and repeated, as H.264, as AV1 and as JPEG frames in a bag. The
peer only transcodes the video, as deface does around its detector. Unless `--detectors` is given,
three boxes that move stand in for what is found. Each case runs in a new process, on one core.
"""

import argparse
import io
import os
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import pyarrow as pa

from regrasp.core.records import Frame, Log
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_S
from regrasp.deidentify import files, held_frames
from regrasp.deidentify.pictures import Detection, PixelBox
from regrasp.deidentify.redact import redact_log
from regrasp.deidentify.tracks import MOST_FRAMES_HELD_BACK, FrameDetections
from regrasp.ingest.reader import DEFAULTS, find_logs, read_frames
from regrasp.profile.privacy import PrivacySettings
from regrasp.storage import media
from regrasp.storage.files import LogWriter
from tests.ingest.bags.writing import START_NS, Sent, mcap_bytes

WIDTH, HEIGHT, RATE_HZ = 640, 480, 30
MOST_FRAMES = 270
CAMERA = "video"
ENCODERS = {
    "h264": ("libx264", {"crf": "20", "preset": "veryfast"}),
    "av1": ("libsvtav1", {"crf": "30", "g": "2", "preset": "12"}),
}
"""AV1 has LeRobot's own quality and key frames."""


def pictures_of(clip: Path) -> Iterator[av.VideoFrame]:
    with av.open(clip) as file:
        for frame in islice(file.decode(video=0), MOST_FRAMES):
            yield av.VideoFrame.from_ndarray(
                frame.to_ndarray(width=WIDTH, height=HEIGHT, format="rgb24")
            )


def write_video(clip: Path, path: Path, codec: str, frames: int) -> None:
    """The clip is encoded once, and its packets are repeated."""
    with av.open(path, "w") as file:
        encoder, options = ENCODERS[codec]
        stream = file.add_stream(encoder, RATE_HZ, options, width=WIDTH, height=HEIGHT)
        packets = [
            packet for frame in [*pictures_of(clip), None] for packet in stream.encode(frame)
        ]
        for index, packet in enumerate(islice(cycle(packets), frames)):
            copy, later = av.Packet(bytes(packet)), index - index % len(packets)
            copy.pts, copy.dts = packet.pts + later, packet.dts + later
            copy.stream, copy.time_base = stream, packet.time_base
            copy.is_keyframe = packet.is_keyframe
            file.mux(copy)


def write_bag(clip: Path, path: Path, frames: int) -> None:
    images = []
    for frame in pictures_of(clip):
        frame.to_image().save(jpeg := io.BytesIO(), "JPEG", quality=90)
        images.append({"format": "jpeg", "data": jpeg.getvalue()})
    times_ns = (START_NS + index * NS_PER_S // RATE_HZ for index in range(frames))
    sent = map(partial(Sent, CAMERA, "sensor_msgs/msg/CompressedImage"), cycle(images), times_ns)
    path.write_bytes(mcap_bytes(list(sent)))


def moving_boxes(frames: Iterable[Frame], _: object) -> Iterator[FrameDetections]:
    """As late as the detectors are, so that as many frames wait."""
    waiting: deque[FrameDetections] = deque()
    for index, frame in enumerate(frames):
        boxes = [PixelBox.around(120 * n + index % 200, 100 * n, 70, 90) for n in (1, 2, 3)]
        found = [Detection("face", box, 0.9, track) for track, box in enumerate(boxes)]
        whole = PixelBox.of_picture(frame.data.shape)
        waiting.append(FrameDetections(frame.log_time_ns, whole, found))
        if len(waiting) > MOST_FRAMES_HELD_BACK:
            yield waiting.popleft()
    yield from waiting


def run_step(path: Path, out: Path) -> None:
    [source], writer = find_logs(path), LogWriter(out, "log")
    log = Log(path.name, source.format, {CAMERA: pa.table({})}, {CAMERA: ""}, {CAMERA: Role.RGB})
    frames = partial(read_frames, source, settings=DEFAULTS)
    redaction = redact_log(log, frames, PrivacySettings(), partial(writer.write, "media"))
    assert redaction.applied, redaction.findings
    writer.finish()


def run_redact(path: Path, out: Path) -> None:
    [result] = files.redact_path(path, out, PrivacySettings())
    assert result.status == "redacted", result.reason


def run_peer(path: Path, out: Path) -> None:
    with av.open(path) as source, av.open(out / "copy.mp4", "w") as copy:
        stream = copy.add_stream("libx264", RATE_HZ, width=WIDTH, height=HEIGHT)
        for frame in islice(source.decode(video=0), MOST_FRAMES):
            copy.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"))))
        copy.mux(stream.encode())


def measure(run: Callable[[Path, Path], None], path: Path, detects: bool) -> list[float]:
    """CPU seconds, the peak of memory and the bytes written."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if not detects:
        held_frames.detect_in_video = moving_boxes
    with tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        run(path, Path(out))
        spent_s = time.process_time() - started
        written = sum(file.stat().st_size for file in Path(out).rglob("*") if file.is_file())
    [peak_kb] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return [spent_s, int(peak_kb) * 1024, written]


def in_new_process(run: Callable[[Path, Path], None], path: Path, detects: bool) -> list[float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, run, path, detects).result()


def try_stored_frames(clip: Path) -> None:
    frames = [Frame(n, frame.to_ndarray()) for n, frame in enumerate(pictures_of(clip))]
    rows = pa.concat_tables(media.encode(CAMERA, Role.RGB, frames))
    pairs = zip(media.decode(rows), frames, strict=True)
    error = np.mean([np.square(a.data - np.float32(b.data)).mean() for a, b in pairs])
    started = time.process_time()
    count = sum(1 for _ in media.decode(rows))
    decoded = time.process_time()
    for row in rows.to_pylist():
        for index in range(len(row["time_ns"])):
            next(media.decode_row(row, [index]))
    print(
        f"Stored frames: {10 * np.log10(255**2 / error):.1f} dB, read in "
        f"{(decoded - started) / count * 1e3:.1f} ms in order and "
        f"{(time.process_time() - decoded) / count * 1e3:.1f} ms alone."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clip", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[0.5, 2])
    parser.add_argument("--detectors", action="store_true", help="run the real detectors too")
    parser.add_argument("--keep", help="a folder in which the inputs are kept for the next time")
    arguments = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "SVT_LOG": "1"}
    try_stored_frames(arguments.clip)
    print("| input | minutes | tool | CPU ms a frame | of the peer's | peak MB | kB a frame |")
    with nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as kept:
        peer_ms = 0.0
        for kind in (*ENCODERS, "jpeg"):
            for minutes in arguments.minutes:
                frames, is_bag = round(minutes * 60 * RATE_HZ), kind == "jpeg"
                path = Path(kept, f"{kind}-{frames}", CAMERA + (".mcap" if is_bag else ".mp4"))
                if not path.exists():
                    path.parent.mkdir(parents=True)
                    write = write_bag if is_bag else partial(write_video, codec=kind)
                    write(arguments.clip, path, frames=frames)
                if not peer_ms:
                    peer_ms = in_new_process(run_peer, path, False)[0] / min(frames, MOST_FRAMES)
                    peer_ms *= 1e3
                    print(f"| {kind} | | peer | {peer_ms:.1f} | 1 | | |")
                for run in [run_step] if is_bag else [run_step, run_redact]:
                    spent_s, peak, written = in_new_process(run, path, arguments.detectors)
                    ms, tool = spent_s / frames * 1e3, run.__name__.removeprefix("run_")
                    figures = f"{ms:.1f} | {ms / peer_ms:.2f} | {peak / 1e6:.0f}"
                    figures += f" | {written / frames / 1e3:.1f}"
                    print(
                        f"| {kind} | {minutes:g} | {tool} | {figures} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
