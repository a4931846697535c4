"""The whole profile."""

from dataclasses import replace
from typing import Any, Literal

from regrasp.core.records import Log
from regrasp.core.roles import Role
from regrasp.core.spelling import topic_of
from regrasp.profile.align import AlignSettings, EpisodeSettings, SplitSettings
from regrasp.profile.checks import CheckSettings
from regrasp.profile.dataset import DatasetSettings
from regrasp.profile.embed import EmbedSettings
from regrasp.profile.flow import FleetSettings, FlowSettings
from regrasp.profile.labels import LabelSettings, RuleSettings
from regrasp.profile.logs import LogSettings
from regrasp.profile.model import ModelSettings, SafetySettings
from regrasp.profile.privacy import PrivacySettings
from regrasp.profile.section import Section
from regrasp.profile.spatial import SpatialSettings
from regrasp.profile.streams import StreamSettings

PROFILE_FILE = "regrasp.toml"
UNLISTED_STREAM = StreamSettings()


class Profile(Section):
    """One robot set-up. Every key has a default, so an empty file is a profile."""

    format: Literal[1] = 1
    """The version of this file's format."""
    logs: LogSettings = LogSettings()
    streams: dict[str, StreamSettings] = {}
    align: AlignSettings = AlignSettings()
    episodes: EpisodeSettings = EpisodeSettings()
    privacy: PrivacySettings = PrivacySettings()
    embed: EmbedSettings = EmbedSettings()
    labels: LabelSettings = LabelSettings()
    rules: RuleSettings = RuleSettings()
    spatial: SpatialSettings = SpatialSettings()
    checks: CheckSettings = CheckSettings()
    split: SplitSettings = SplitSettings()
    model: ModelSettings = ModelSettings()
    safety: SafetySettings = SafetySettings()
    fleet: FleetSettings = FleetSettings()
    flow: FlowSettings = FlowSettings()
    dataset: DatasetSettings = DatasetSettings()
    steps: dict[str, dict[str, Any]] = {}
    """The settings of each step that a plug-in adds, under that step's name."""

    def stream(self, name: str) -> StreamSettings:
        """A stream's settings, or else those of its topic, or the defaults."""
        return self.streams.get(name) or self.streams.get(topic_of(name), UNLISTED_STREAM)

    @property
    def roles(self) -> dict[str, Role]:
        """The roles that this profile states, by stream."""
        return {name: settings.role for name, settings in self.streams.items() if settings.role}

    def assign_roles(self, log: Log) -> Log:
        """The log with the profile's roles in place of the reader's guesses."""
        roles = {name: self.stream(name).role or guess for name, guess in log.roles.items()}
        by_column = {}
        for name in (name for name in log.streams if self.stream(name).roles):
            own = ((channel, self.stream(name).role_of(channel)) for channel in log.channels(name))
            by_column[name] = {channel: role for channel, role in own if role}
        return replace(log, roles=roles, column_roles=by_column)

    def with_roles_alone(self) -> "Profile":
        """A profile that assigns the same roles, and says nothing else."""
        streams = {
            name: StreamSettings(role=settings.role, roles=settings.roles)
            for name, settings in self.streams.items()
            if settings.role or settings.roles
        }
        return Profile(streams=streams)
