"""The step embed: what it stores, when it works again, and where its weights come from."""

import hashlib
import socket
import threading
import warnings
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from huggingface_hub import constants

from regrasp.embed.backbone import Backbone
from regrasp.embed.frames import embed_frames
from regrasp.embed.step import EMBEDDED, thumbnail_notices
from regrasp.embed.weights import PUBLISHED, WeightsError, load_weights, weights_named
from regrasp.profile.embed import EmbedSettings
from regrasp.storage import media
from regrasp.storage.embeddings import Embeddings, as_row, embedded_streams, read_embeddings
from regrasp.storage.files import LogWriter, read_files
from regrasp.storage.home import Home
from tests.embed.scenes import FRAME_NS, run_until, write_log, write_profile
from tests.engine.driving import work_in_this_process
from tests.ingest.bags.writing import START_NS

pytestmark = pytest.mark.slow

THUMBNAILS = ("/small", 48, 64)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    work_in_this_process(monkeypatch)
    return Home.at(tmp_path / "home").folder("cell")


@pytest.fixture
def hub(tmp_path, monkeypatch, weights):
    """A hub on loopback that publishes the random weights, once it is started."""
    content = (weights / "model.safetensors").read_bytes()
    published = replace(PUBLISHED["resnet18"], sha256=hashlib.sha256(content).hexdigest())

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", published.revision)
            self.send_header("ETag", published.sha256)
            self.send_header("Content-Length", len(content))
            self.end_headers()

        def do_GET(self):
            downloads.append(self.path)
            self.do_HEAD()
            self.wfile.write(content)

    def start():
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return downloads

    downloads = []
    with HTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.server_bind()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setitem(PUBLISHED, "resnet18", published)
        yield start
        if server.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            server.shutdown()


def files_of(results):
    return results.ledger.files(next(iter(results.intake.logs)))


def test_the_masked_frames_are_embedded_once_and_again_for_other_masks_or_weights(
    tmp_path, folder, weights, other_weights
):
    write_log(tmp_path / "logs", 0)
    write_profile(folder, tmp_path / "logs", weights)
    results, _ = run_until(folder, "embed")
    stored = read_embeddings(folder.lake, files_of(results), "/camera")
    frames = media.decode(read_files(folder.lake, "media", files_of(results)))
    expected = embed_frames(frames, Backbone.load(results.profile.embed), rate_hz=5)
    assert stored.time_ns.tolist() == [START_NS, START_NS + 2 * FRAME_NS]
    assert np.array_equal(stored.vectors, expected.vectors)
    assert np.array_equal(stored.regions, expected.regions)

    (tmp_path / "logs/labels.csv").write_text("log,kind,value\nrun-0.mcap,outcome,success\n")
    write_log(tmp_path / "logs", 1)
    _, tally = run_until(folder, "embed")
    assert (tally.done, tally.cached) == (1, 1)

    (tmp_path / "logs/run-1.mcap").unlink()
    folder.profile_file.write_text(
        f'{folder.profile_file.read_text()}[privacy.zones]\n"/camera" = [[0, 0, 1, 0.5]]\n'
        "[flow]\nmost_missing = 1\n"
    )
    results, _ = run_until(folder, "embed")
    masked = read_embeddings(folder.lake, files_of(results), "/camera")
    assert not np.allclose(masked.regions[:, 0], stored.regions[:, 0], atol=0.01)

    text = folder.profile_file.read_text()
    folder.profile_file.write_text(text.replace(str(weights), str(other_weights)))
    results, _ = run_until(folder, "embed")
    sha256 = hashlib.sha256((other_weights / "model.safetensors").read_bytes()).hexdigest()
    assert read_embeddings(folder.lake, files_of(results), "/camera").weights_sha256 == sha256


def test_thumbnails_and_cameras_kept_from_models_are_embedded_only_if_named(
    tmp_path, folder, weights, hub
):
    write_log(tmp_path / "logs", 0, [THUMBNAILS, ("/judge", 72, 96)])
    kept = '[streams."/judge"]\nexclude = ["*"]'
    write_profile(folder, tmp_path / "logs", None, kept)
    with warnings.catch_warnings(action="error", category=UserWarning):
        results, tally = run_until(folder, "embed")
    assert not tally.failed
    assert embedded_streams(folder.lake, files_of(results)) == []
    [notice] = thumbnail_notices(results.records(EMBEDDED))
    assert notice.startswith("/small is not embedded in 1 log")

    write_profile(folder, tmp_path / "logs", weights, f'cameras = ["/sm*", "/jugde"]\n{kept}')
    with pytest.warns(UserWarning, match='"/jugde", but no log.*/judge'):
        results, _ = run_until(folder, "embed")
    assert embedded_streams(folder.lake, files_of(results)) == ["/small"]


def test_without_a_network_the_run_goes_on_and_the_next_one_downloads_once(tmp_path, folder, hub):
    for number in range(2):
        write_log(tmp_path / "logs", number)
    write_profile(folder, tmp_path / "logs", None)
    with pytest.warns(UserWarning, match="No camera of 2 logs is embedded") as said:
        _, tally = run_until(folder, "label")
    assert tally.failed == 2
    assert not any("Downloading" in str(warning.message) for warning in said)
    with pytest.raises(WeightsError, match=r"Or copy .*hub/models--timm--resnet18.a1_in1k from"):
        weights_named("resnet18", PUBLISHED["resnet18"].sha256, None)

    downloads = hub()
    with pytest.warns(UserWarning, match=r'resnet18.a1_in1k \(47 MB, Apache-2.0\).*"none"'):
        _, tally = run_until(folder, "embed")
    assert (tally.done, len(downloads)) == (2, 1)

    next((tmp_path / "hub").glob("models*/blobs/*")).write_bytes(b"other weights")
    with pytest.raises(WeightsError, match="not the published weights"):
        load_weights(EmbedSettings(backbone="resnet18"))


def test_a_span_is_read_from_the_rows_of_its_own_camera(tmp_path):
    writer = LogWriter(tmp_path, "a" * 64)
    for stream, sign in ("left", -1), ("right", 1):
        for chunk in range(3):
            time_ns = np.arange(10) + 10 * chunk
            regions = np.float32(sign * time_ns[:, None, None, None] * np.ones((4, 4, 2)))
            embeddings = Embeddings(time_ns, regions[:, 0, 0], regions, "resnet18", "0", 5)
            writer.write("embeddings", as_row(stream, chunk, embeddings, "0"))
    files = writer.finish()
    read = read_embeddings(tmp_path, files, "left", 8, 21)
    assert read.time_ns.tolist() == list(range(8, 22))
    assert read.regions[:, 3, 3, 1].tolist() == list(range(-8, -22, -1))
    assert read_embeddings(tmp_path, files, "left", 30, 40) is None
