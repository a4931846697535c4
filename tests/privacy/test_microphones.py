"""The bands of a microphone: their values, their times, and what a declaration changes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.signal import spectrogram

import regrasp
from regrasp.align.grid import hold_signals
from regrasp.check.dataset import CheckedDataset
from regrasp.check.expectations import rate_rules
from regrasp.check.findings import run_checks
from regrasp.core.records import LOG_TIME, Label
from regrasp.core.units import NS_PER_DAY
from regrasp.deidentify.audio import band_energies
from regrasp.privacy.screen import reduce_streams
from regrasp.report.spectrogram import spectrogram as spectrogram_of
from regrasp_runtime.sound import SPECTRUM, BandMeter, SoundFigures
from tests.check.logs import arm_log, curate
from tests.engine.driving import released
from tests.ingest.bags.writing import Sent, Types, mcap_bytes, saved
from tests.privacy.sounds import (
    MIC,
    START_NS,
    as_audio_messages,
    as_numbers,
    messages_of,
    motor,
    profile_of,
)
from tests.shell import answer


def heard(log, **settings):
    return reduce_streams(log, profile_of(**settings)).streams[MIC]


def levels(table, prefix="spectrum_db"):
    """The rows that have the bands, as rows x bands."""
    names = [name for name in table.column_names if name.startswith(prefix)]
    return np.array(table.select(names).drop_null().columns).T


@pytest.mark.parametrize("rate_hz", [8_000, 16_000, 44_100])
def test_spectrum_is_scipys_density_under_htks_triangles(rate_hz):
    sound, length = motor(0, rate_hz, 0.5, squeals_from_s=0.2), round(0.064 * rate_hz)
    overlap = length - rate_hz // 50
    hz, _, density = spectrogram(sound[:, 0], rate_hz, "hann", length, overlap, detrend=False)
    edges = 700 * (10 ** (np.arange(120) / 65 * np.log10(1 + 8000 / 700)) - 1)[:, None]
    rising, falling = (hz - edges[:-2]) / np.diff(edges, axis=0)[:-1], edges[2:] - hz
    triangles = np.minimum(rising, falling / np.diff(edges, axis=0)[1:]).clip(min=0)
    expected = 10 * np.log10(triangles[edges[2:, 0] < 0.51 * rate_hz] @ density * hz[1]).T
    table = heard(as_audio_messages(messages_of(sound, rate_hz, rate_hz // 100)))
    assert levels(table) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("rate_hz", [8_000, 11_025, 48_000, 192_000])
def test_tone_has_its_power_in_the_band_of_its_name_at_any_rate(rate_hz):
    tone = np.sin(2 * np.pi * 2500 * np.arange(rate_hz // 4) / rate_hz)
    figures = SoundFigures().measure(np.c_[tone, -tone], rate_hz)
    bands = {name: level for name, level in figures.items() if name.startswith("spectrum")}
    assert max(bands, key=bands.get) == "spectrum_db.2475_hz"
    assert sum(10 ** (level / 10) for level in bands.values()) == pytest.approx(0.5, rel=0.02)
    assert figures["band_db.1000_to_4000_hz"] == -3


def test_row_holds_nothing_of_later_messages():
    frames = messages_of(motor(0))
    whole, early = heard(as_audio_messages(frames)), heard(as_audio_messages(frames[:57]))
    assert whole[:57] == early
    first = whole.filter(whole[SPECTRUM.channels[0]].is_valid())[LOG_TIME][0].as_py()
    assert first == START_NS + 70_000_000, "the message in which 64 ms are complete"


@pytest.mark.parametrize("size", [1, 160, 800])
def test_numbers_give_the_spectrum_of_audio_messages(size):
    sound = motor(0, seconds=0.5)
    table = heard(as_numbers(messages_of(sound, size=size)))
    assert len(table) <= 50, "and no row for each sample"
    sent = messages_of(sound, size=max(size, 320))
    assert np.array_equal(levels(table), levels(heard(as_audio_messages(sent))))


def test_brief_flag_beside_single_samples_is_kept():
    log = as_numbers(messages_of(motor(0, seconds=0.5), size=1))
    flagged = log.streams[MIC].append_column("fault", pa.array(np.arange(8000) == 1234))
    table = heard(replace(log, streams={MIC: flagged}))
    assert table.filter(table["fault"])[LOG_TIME].to_pylist() == [log.times(MIC)[1234]]


def test_rate_of_single_samples_is_not_asked_of_their_blocks():
    profile = profile_of(streams={MIC: {"role": "audio", "rate_hz": 16_000}})
    log = reduce_streams(as_numbers(messages_of(motor(0, seconds=0.5), size=1)), profile)
    assert not list(rate_rules(CheckedDataset(curate([log]), profile)))


@pytest.mark.parametrize("source", [as_audio_messages, as_numbers])
def test_undeclared_microphone_has_only_the_bands_that_its_frames_have(source):
    frames = messages_of(motor(0))
    table = heard(source(frames), no_speech=())
    assert not [name for name in table.column_names if "spectrum" in name]
    stored = [frame.data[0, :4] for frame in band_energies(frames)]
    assert np.array_equal(levels(table, "band_db"), stored)


def test_loudness_of_tiny_messages_does_not_trace_the_waveform():
    log = as_audio_messages(messages_of(motor(0, seconds=0.1), size=2))
    stored = reduce_streams(log, profile_of(no_speech=()))
    for name in "loudness", "peak":
        assert len(stored.streams[MIC][name].unique()) <= 1 + 4 * 5, "four in each 20 ms"
    kept, whole = (hold_signals(own, profile_of()) for own in (stored, log))
    assert np.array_equal([kept.last, kept.low, kept.high], [whole.last, whole.low, whole.high])


@pytest.mark.parametrize("source", [as_audio_messages, as_numbers])
def test_log_from_the_lake_is_replayed_as_it_is(source):
    frames = messages_of(motor(0))
    stored = reduce_streams(source(frames), profile_of())
    from_lake = replace(stored, frames=lambda _: band_energies(frames))
    assert reduce_streams(from_lake, profile_of()).streams == stored.streams


def test_ignored_microphone_is_not_replayed():
    log, other = as_audio_messages(messages_of(motor(0))), arm_log(0, seconds=1)
    both = replace(log, streams=log.streams | other.streams, roles=log.roles | other.roles)
    assert MIC not in reduce_streams(both, profile_of(streams={MIC: {"role": "ignore"}})).streams


def test_spectrogram_shows_a_squeal_at_its_time_and_pitch():
    picture = spectrogram_of(heard(as_audio_messages(messages_of(motor(0, squeals_from_s=1)))))
    rise = picture[:, 600:].mean(axis=1) - picture[:, :400].mean(axis=1)
    assert 63 - rise.argmax() // 4 == SPECTRUM.channels.index("spectrum_db.2475_hz")


def test_change_of_rate_or_channels_starts_a_new_window():
    meter = BandMeter(SPECTRUM)
    assert not meter.measure(motor(0)[:1000], 16_000).size
    assert not meter.measure(motor(0)[:1000].repeat(2, axis=1), 16_000).size
    assert meter.measure(motor(0)[:512], 8_000).shape == (48,)


def test_declaration_of_plain_numbers_says_what_is_missing():
    log = reduce_streams(as_numbers(messages_of(motor(0))), profile_of(streams={}))
    assert 'write role = "audio" under [streams."/mic"]' in log.warnings[0].message


@pytest.mark.parametrize(("failure", "days"), [("none", 1), ("bearing", 0)])
def test_new_noise_is_drift_unless_it_is_a_known_failure(failure, days):
    logs, labels = [], {}
    for run in range(9):
        day, name = run // 3, f"run-{run}"
        sound = motor(run, seconds=1, squeals_from_s=0 if day == 2 else np.inf)
        frames = messages_of(sound, size=800, start_ns=START_NS + day * NS_PER_DAY + run * 10**10)
        logs.append(reduce_streams(as_audio_messages(frames, name), profile_of()))
        labels[name] = [Label("failure", failure if day == 2 else "none", *logs[-1].span_ns)]
    found = [
        found for _, found in run_checks(CheckedDataset(curate(logs, labels=labels), profile_of()))
    ]
    assert [finding.kind for finding in found] == ["sensor_drift"] * days
    assert all("dB in spectrum_db.2475_hz" in finding.message for finding in found)


@pytest.mark.slow
def test_spectrum_is_released_only_while_it_is_declared(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    kind, logs = "audio_common_msgs/msg/AudioData", tmp_path / "cell"
    sent = [
        Sent(MIC, kind, {"data": (frame.data * 2**15).astype("<i2").tobytes()}, frame.log_time_ns)
        for frame in messages_of(motor(0))
    ]
    saved(logs / "run.mcap", mcap_bytes(sent, Types(custom={kind: "uint8[] data"})))

    def declare(privacy):
        (logs / "regrasp.toml").write_text(f'streams."/mic".rate_hz = 100\n[privacy]\n{privacy}')

    def run(privacy, status=0):
        declare(privacy)
        return answer("run", logs, "--until", "release", status=status)

    def stored():
        files = [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
        tables = (pq.ParquetFile(path).read() for path in files if path.suffix == ".parquet")
        unpacked = repr([table.to_pydict() for table in tables]).encode()
        return b"".join([unpacked, *(path.read_bytes() for path in files)])

    def holds(pin):
        release = regrasp.dataset(pin)
        [episode_id] = release.episodes["episode_id"].to_pylist()
        assert [frame.data.shape for frame in release.frames(episode_id, MIC)] == [(1, 5)] * 8
        return sum("spectrum" in name for name in release.log(episode_id).channels(MIC))

    plain = run("")
    assert holds(plain["release"]) == 0
    assert 'write no_speech = ["/mic"] under [privacy]' in " ".join(plain["warnings"])
    assert b"spectrum_db" not in stored()
    assert '[privacy] names the stream "/mike"' in run('no_speech = ["/mike"]', status=2)["error"]
    declared = run('no_speech = ["/m*"]')
    assert holds(declared["release"]) == 64
    assert (declared["warnings"], declared["quarantined"]) == ([], 0)
    assert b"declared free of speech" in stored()
    declare("")
    assert holds(released(logs, tmp_path / "home")) == 0
