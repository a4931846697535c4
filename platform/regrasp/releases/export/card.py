"""A release's dataset card, in the convention of the Hugging Face Hub: YAML, then Markdown."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import first_few
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import BY_PEOPLE
from regrasp.core.records import Split, group_by
from regrasp.core.units import NS_PER_S, counted
from regrasp.profile.dataset import LICENCES, URL
from regrasp.profile.load import parse_profile
from regrasp.releases.export.citation import (
    as_yaml,
    bibtex,
    doi_url,
    one_line,
    safe_url,
    title_of,
)
from regrasp.storage.release import Release

if TYPE_CHECKING:
    from regrasp.releases.export.publication import Publication

NOT_STATED = "not stated"
MOST_NAMED = 12
MOST_ROWS = 60
MADE_BY = {
    "review": "made by people in a review",
    "import": "given with the logs",
    "model": "guessed by a model",
    "rule": "guessed by a rule",
}
HUB_CREATORS = {"import": "found", "model": "machine-generated", "rule": "machine-generated"}
HUB_LICENCES = {"ODbL-1.0": "odbl", "ODC-By-1.0": "odc-by", "PDDL-1.0": "pddl"}
MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")


def card(release: Release, stated: "Publication", usage: str, metadata: Mapping[str, Any]) -> str:
    manifest, episodes, labels = release.manifest, release.part("episodes"), release.part("labels")
    description = re.split(r"\n\s*\n", stated.description or "")
    sections: list[Iterable[str]] = [
        [f"---\n{as_yaml(_hub_metadata(release, stated, labels) | dict(metadata))}---"],
        [f"# {text(title_of(manifest, stated))}", *map(text, description)],
        _facts(release, stated),
        [usage.strip()],
        _contents(release, episodes),
        _splits(episodes),
        _labels(labels, episodes),
        _deidentification(release),
        _checks(release),
        ["## Limits", "\n".join(f"- {limit}" for limit in _limits(release, episodes, labels))],
        ["## Citation", f"```bibtex\n{bibtex(manifest, stated)}```"],
        ["`CITATION.bib` and `CITATION.cff` hold the same."],
    ]
    return "\n\n".join(block for section in sections for block in section if block) + "\n"


def text(words: object) -> str:
    """One line that Markdown shows as it is."""
    return MARKDOWN_SIGNS.sub(r"\\\g<0>", one_line(str(words)))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Its cells are Markdown already."""
    body = list(rows)
    lines = [header, ["---"] * len(header), *body[:MOST_ROWS]]
    more = f"\n\nAnd {len(body) - MOST_ROWS:,} more." if body[MOST_ROWS:] else ""
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + more if body else ""


def _some(names: Iterable[str]) -> str:
    return text(first_few(list(names), MOST_NAMED))


def _link(url: str | None) -> str:
    return f"<{safe_url(url)}>" if url and URL.fullmatch(url) else text(url or NOT_STATED)


def _hub_metadata(release: Release, stated: "Publication", labels: pa.Table) -> dict[str, Any]:
    licence = stated.license
    terms = {"license": "other" if licence else "unknown"}
    if licence in LICENCES:
        terms = {"license": HUB_LICENCES.get(licence, licence.lower())}
    elif licence and URL.fullmatch(licence):
        terms |= {"license_name": "custom", "license_link": licence}
    sources = labels["source"].unique().to_pylist()
    creators = {HUB_CREATORS.get(source, "other") for source in sources} or {"no-annotation"}
    return {
        "pretty_name": title_of(release.manifest, stated),
        **terms,
        "task_categories": ["robotics"],
        "annotations_creators": sorted(creators),
        "tags": ["regrasp", "timeseries"],
    }


def _facts(release: Release, stated: "Publication") -> Iterator[str]:
    manifest = release.manifest
    of_each = "that of each source, below" if stated.sources else NOT_STATED
    facts = {
        "Authors": text("; ".join(map(str, stated.authors)) or NOT_STATED),
        "Licence": _link(stated.license) if stated.license else of_each,
        "DOI": stated.doi and _link(doi_url(stated.doi)),
        "Published at": stated.url and _link(stated.url),
        "Release": f"{text(release.pin)}, made with regrasp on {manifest.created_at:%Y-%m-%d}",
        "Made from": manifest.recipe and text(manifest.recipe),
        "Digest": f"`{release.digest}`, the SHA-256 of its rows, episodes, splits and labels",
    }
    yield "\n".join(f"- **{name}:** {value}" for name, value in facts.items() if value)
    rows = (
        (
            text(source.title or name),
            text("; ".join(map(str, source.authors)) or NOT_STATED),
            _link(source.license),
            _link(doi_url(source.doi) if source.doi else source.url),
        )
        for name, source in stated.sources.items()
    )
    yield _table(("source", "authors", "licence", "DOI or address"), rows)


def _contents(release: Release, episodes: pa.Table) -> Iterator[str]:
    channels, formats = release.manifest.channels, release.part("logs")["format"]
    yield "## Contents"
    yield (
        f"{counted(len(episodes), 'episode')}, {_duration(episodes)} in all, from "
        f"{counted(len(formats), 'log')} ({_some(sorted(formats.unique().to_pylist()))}). "
        f"{counted(len(channels), 'channel')} on a grid of {release.profile.align.rate_hz:g} Hz. "
        "Times are in nanoseconds."
    )
    streams = group_by((name.rpartition(":") for name in channels), lambda parts: parts[0])
    rows = ((text(name), _some(parts[2] for parts in own)) for name, own in streams.items())
    yield _table(("stream", "channels"), rows)


def _duration(episodes: pa.Table) -> str:
    seconds = pc.sum(pc.subtract(episodes["end_ns"], episodes["start_ns"]), min_count=0).as_py()
    minutes = seconds / NS_PER_S / 60
    return f"{minutes:,.1f} min" if minutes >= 1 else f"{minutes * 60:.1f} s"


def _splits(episodes: pa.Table) -> Iterator[str]:
    yield "## Splits"
    yield "All episodes of a group are in one split. Keep groups whole if you split anew."
    of_splits = {split: episodes.filter(pc.field("split") == split) for split in get_args(Split)}
    rows = (
        (split, f"{len(own):,}", _duration(own), _some(sorted(own["group"].unique().to_pylist())))
        for split, own in of_splits.items()
    )
    yield _table(("split", "episodes", "duration", "groups"), rows)


def _labels(labels: pa.Table, episodes: pa.Table) -> Iterator[str]:
    yield "## Labels"
    if not len(labels):
        yield "There are none."
    figures = [([], "count_all"), ("episode_id", "count_distinct"), ("value", "distinct")]
    kinds = labels.group_by(["kind", "source"]).aggregate(figures)
    rows = (
        (
            text(row["kind"]),
            f"`{row['source']}`: {MADE_BY[row['source']]}",
            f"{row['count_all']:,}",
            f"{row['episode_id_count_distinct']:,}",
            _some(sorted(row["value_distinct"])),
        )
        for row in kinds.sort_by([("kind", "ascending"), ("source", "ascending")]).to_pylist()
    )
    yield _table(("kind", "source", "labels", "episodes", "values"), rows)
    causes = _causes(labels, episodes)
    if causes:
        yield "Episodes with each cause of failure, by imported and reviewed labels alone:"
    splits = get_args(Split)
    counts = ((text(cause), *(own[split] for split in splits)) for cause, own in causes.items())
    yield _table(("cause", *splits), counts)


def _causes(labels: pa.Table, episodes: pa.Table) -> dict[str, Counter[str]]:
    """How many episodes of each split have each cause."""
    is_failure = (pc.field("kind") == "failure") & (pc.field("value") != NO_FAILURE)
    failures = labels.filter(is_failure & pc.field("source").isin(BY_PEOPLE))
    distinct = failures.group_by(["episode_id", "value"]).aggregate([])
    rows = distinct.join(episodes.select(["episode_id", "split"]), "episode_id").sort_by("value")
    by_cause = group_by(rows.to_pylist(), lambda row: row["value"])
    return {cause: Counter(row["split"] for row in own) for cause, own in by_cause.items()}


def _deidentification(release: Release) -> Iterator[str]:
    yield "## De-identification"
    yield (
        "Words that may be names were replaced by stand-ins such as `person-…` and `withheld-…`, "
        "and positions on the Earth by motion from the start."
    )
    profiles = (parse_profile(own, release.pin) for own in release.tomls_of_logs.values())
    if kept := sorted({name for profile in profiles for name in profile.privacy.keep}):
        yield f"Exempt from that, and stored as recorded: {_some(kept)}."
    lineages = release.part("logs")["lineage"]
    with_media = lineages.filter(pc.match_substring(lineages, '"treatment"')).to_pylist()
    applied = [own for lineage in with_media for own in json.loads(lineage)["privacy"]]
    if not applied:
        yield "It has no pictures, point clouds or sound."
    alike = group_by(applied, lambda own: (own["stream"], own["role"], own["treatment"]))
    rows = []
    for key, own in sorted(alike.items()):
        frames = sum(one["frames"] for one in own)
        masked = sum(one["frames"] * one["masked_share"] for one in own) / max(frames, 1)
        rows.append((*map(text, key), f"{frames:,}", f"{masked:.1%}"))
    yield _table(("stream", "role", "treatment", "frames", "masked"), rows)


def _checks(release: Release) -> Iterator[str]:
    manifest = release.manifest
    yield "## Checks"
    suites = sorted(manifest.suites.items())
    results = ((text(name), "passed" if passed else "**failed**") for name, passed in suites)
    yield _table(("suite", "result"), results)
    yield from (f"**Failed:** {text(check)}" for check in manifest.failed_checks)
    yield (
        f"Left out: {counted(len(release.part('quarantined')), 'episode')} quarantined for a "
        f"defect, and {len(release.part('excluded')):,} refused or not selected."
    )
    is_kept = pc.field("log_id").isin(release.part("logs")["log_id"].combine_chunks())
    findings = release.part("findings").filter(is_kept & (pc.field("severity") != "info"))
    kinds = findings.group_by(["kind", "severity"]).aggregate([("log_id", "count_distinct")])
    rows = (
        (text(row["kind"]), row["severity"], f"{row['log_id_count_distinct']:,}")
        for row in kinds.sort_by("kind").to_pylist()
    )
    yield _table(("found in the logs that are here", "severity", "logs"), rows)


def _limits(release: Release, episodes: pa.Table, labels: pa.Table) -> Iterator[str]:
    by_people = pc.field("source").isin(BY_PEOPLE)
    judged = labels.filter(by_people & pc.field("kind").isin(["failure", "outcome"]))
    if unjudged := len(episodes) - len(judged["episode_id"].unique()):
        yield (
            f"No imported or reviewed label says whether {unjudged:,} of "
            f"{counted(len(episodes), 'episode')} failed. Do not take those for clean."
        )
    if guessed := len(labels.filter(~by_people)):
        yield (
            f"A model or a rule made {guessed:,} of {counted(len(labels), 'label')}. Filter by "
            "`source` before you score anything against them."
        )
    held = set(episodes["split"].unique().to_pylist())
    if empty := [split for split in get_args(Split) if split not in held]:
        yield f"There is no episode in the split {' or '.join(empty)}."
    causes = _causes(labels, episodes)
    unlearned = [cause for cause, counts in causes.items() if counts.keys() == {"test"}]
    if unlearned and held != {"test"}:
        yield f"No model can learn a cause that occurs only in the test split: {_some(unlearned)}."
    unscored = [cause for cause, counts in causes.items() if not counts["test"]]
    if unscored and "test" in held:
        yield f"No model can be scored on a cause that the test split lacks: {_some(unscored)}."
    if erased := len(release.manifest.erased):
        yield f"Logs erased since the release was made: {erased:,}. The digest still counts them."
    yield "De-identification is automatic, and can miss a face, a name or a place."
