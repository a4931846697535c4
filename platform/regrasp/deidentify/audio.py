"""Audio as the energy in a few bands, four times a second: a crash shows, words do not."""

from collections.abc import Iterable, Iterator

from regrasp.core.errors import RegraspError
from regrasp.core.records import Frame
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp_runtime.sound import BROAD_BANDS, SPECTRUM, BandMeter


def band_energies(frames: Iterable[Frame]) -> Iterator[Frame]:
    """For each window, channels x bands of mean power, in whole decibels of full scale.

    A window takes the receive time of the message that completed it, so it holds no future.
    """
    meter = BandMeter(BROAD_BANDS)
    for frame in frames:
        if not frame.sample_rate_hz:
            raise RegraspError("It holds no sound. Give it another role in the profile.")
        for power in meter.powers(frame.data, frame.sample_rate_hz):
            yield Frame(frame.log_time_ns, BROAD_BANDS.decibels(power))


def treatment_of(microphone: str, settings: PrivacySettings) -> str:
    """What the lake holds of it, for auditors. Decoding has stored the spectrum, as channels."""
    if is_listed(microphone, settings.no_speech):
        return f"declared free of speech: log-mel spectrum per {SPECTRUM.hop_s} s"
    return f"energy in {len(BROAD_BANDS.channels)} bands per {BROAD_BANDS.window_s} s"
