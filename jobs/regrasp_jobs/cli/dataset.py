"""Commands on releases."""

from collections import Counter
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from regrasp.core.errors import first_few
from regrasp.core.progress import activity, announced
from regrasp.core.units import counted
from regrasp_jobs.cli.options import AsJson, DryRun, HomePath, Pin, open_home
from regrasp_jobs.cli.output import Output, answering

if TYPE_CHECKING:
    from collections.abc import Sequence

    from regrasp.check.coverage import Coverage
    from regrasp.core.records import CodeOrigin
    from regrasp.releases.embedded import EmbeddedCamera
    from regrasp.storage.release import Release

MOST_GROUPS_SHOWN = 8
HASH_DIGITS = 12
WithoutErased = Annotated[
    bool, Option("--without-erased", help="Accept a release from which a log was erased.")
]
DespiteFailedChecks = Annotated[
    bool, Option("--despite-failed-checks", help="Accept a release that failed a blocking suite.")
]
Matches = Annotated[
    list[str] | None,
    Option(metavar="A=B", help="Pair a stream, or a stream:channel, that B names otherwise."),
]
Scales = Annotated[
    list[str] | None,
    Option(metavar="B=FACTOR", help="Multiply a stream:channel of B, to give it the units of A."),
]

dataset = Typer(help="List, show, compare, create and export releases.", no_args_is_help=True)


@dataset.command("list")
def list_releases(
    name: Annotated[str | None, Argument(help="One profile. Default: all.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """List the releases."""
    with answering(as_json) as output:
        from regrasp.storage.release import all_releases, every_release, find_release

        chosen = open_home(home)
        found = all_releases(find_release(chosen, name).folder) if name else every_release(chosen)
        releases = list(map(_headline, found))
        output.json({"releases": releases})
        rows = list(map(_listing_row, releases))
        header = ("release", "made, UTC", "episodes", "checks", "digest", "")
        output.table("Releases", header, rows, limit=None)
        if not releases:
            output.say(f"{chosen.path} holds no release yet. Make one with `regrasp run LOGS`.")


@dataset.command()
def show(release: Pin, home: HomePath = None, as_json: AsJson = False) -> None:
    """Show a release's digest, splits, labels, coverage and channels."""
    with answering(as_json) as output:
        from regrasp.releases.coverage import coverage_of
        from regrasp.releases.embedded import embedded_cameras, partly_embedded
        from regrasp.storage.release import find_release, wherever
        from regrasp.storage.tombstones import erasures_affecting
        from regrasp.storage.versions import versions_of

        opened = find_release(*wherever(open_home(home), release))
        episodes = opened.part("episodes").to_pylist()
        sizes = Counter(episode["split"] for episode in episodes)
        groups = {
            split: sorted({episode["group"] for episode in episodes if episode["split"] == split})
            for split in sizes
        }
        counted = opened.part("labels").group_by(["kind", "source"]).aggregate([([], "count_all")])
        labels = counted.rename_columns({"count_all": "count"}).sort_by("kind").to_pylist()
        quarantined = opened.part("quarantined").select(["episode_id", "log", "reason"]).to_pylist()
        excluded = opened.part("excluded").drop_columns("log_id").to_pylist()
        channels, made = opened.manifest.channels, versions_of(opened)
        in_delta = made.by_folder() if made else {}
        cameras, coverage = embedded_cameras(opened.part("logs")), coverage_of(opened)
        output.json(
            _headline(opened)
            | {"splits": sizes, "groups": groups, "labels": labels}
            | {"channels": channels, "quarantined": quarantined, "excluded": excluded}
            | {"plugins": opened.manifest.plugins, "delta_versions": in_delta}
            | {"software": opened.manifest.software}
            | {"embeddings": cameras, "coverage": coverage, "rate_hz": opened.profile.align.rate_hz}
        )
        output.facts(
            {
                "Release": opened.pin,
                "Digest": opened.digest,
                "Made": f"{opened.manifest.created_at:%Y-%m-%d %H:%M} UTC",
                "Made by": opened.manifest.software,
                "Made from": opened.manifest.recipe,
                "Episodes": len(episodes),
                "Left out": f"{len(quarantined)} quarantined, {len(excluded)} refused or excluded",
                "Grid": f"{len(channels)} channels at {opened.profile.align.rate_hz:g} Hz",
            }
        )
        rows = [
            (split, sizes[split], first_few(groups[split], MOST_GROUPS_SHOWN)) for split in sizes
        ]
        output.table("Splits", ("split", "episodes", "groups"), rows)
        output.table("Labels", ("kind", "source", "count"), (list(row.values()) for row in labels))
        _show_coverage(output, coverage)
        output.table("Channels", ("channel",), ([channel] for channel in channels))
        show_embeddings(output, cameras)
        if made:
            title = f"Delta versions, in {opened.folder.home.folder(made.lake).lake}"
            output.table(title, ("table", "version"), in_delta.items(), limit=None)
        show_plugins(output, opened.manifest.plugins)
        erasures = erasures_affecting(opened.folder.home, opened.pin)
        output.warn([*opened.manifest.failed_checks, *map(str, erasures)])
        output.warn(list(partly_embedded(cameras)))


@dataset.command()
def stats(
    release: Pin,
    without_erased: WithoutErased = False,
    despite_failed_checks: DespiteFailedChecks = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Compute each channel's statistics from the rows of the training split."""
    with answering(as_json) as output:
        import regrasp

        data = regrasp.dataset(
            release,
            home,
            without_erased=without_erased,
            despite_failed_checks=despite_failed_checks,
        )
        with activity(f"Reading {data.name}"):
            channels = data.statistics.to_pylist()
        output.json({"release": data.name, "split": "train", "channels": channels})
        figures = ("mean", "std", "min", "q01", "q50", "q99", "max")
        rows = [
            (channel["channel"], channel["count"], *(f"{channel[name]:.4g}" for name in figures))
            for channel in channels
        ]
        title = f"{data.name}, training split"
        output.table(title, ("channel", "count", *figures), rows, limit=None)
        of_angles = ("period", "angle_mean", "angle_std")
        angles = (
            (channel["channel"], *(f"{channel[name]:.4g}" for name in of_angles))
            for channel in channels
            if channel["period"]
        )
        output.table("Angles that wrap, taken the short way round", ("channel", *of_angles), angles)


@dataset.command()
def diff(a: Pin, b: Pin, home: HomePath = None, as_json: AsJson = False) -> None:
    """Show the episodes, labels, splits, data and settings that differ from A to B, and why."""
    with answering(as_json) as output:
        from regrasp.releases.diff import compare
        from regrasp.storage.release import find_release, wherever

        found = compare(*(find_release(*wherever(open_home(home), pin)) for pin in (a, b)))
        output.json(found)
        verdict = "hold the same data" if found.same_digest else "differ"
        output.say(f"{found.a} and {found.b} {verdict}.")
        for title, changes in {"Added": found.added, "Removed": found.removed}.items():
            rows = [(change.log, change.episode_id, change.why) for change in changes]
            output.table(f"{title}: {len(rows)}", ("log", "episode", "why"), rows)
        header = ("log", "episode", "what", found.a, found.b, "why")
        for title, changes in {"Labels": found.labels, "Splits": found.splits}.items():
            output.table(f"{title}: {len(changes)}", header, map(astuple, changes))
        same = [(one.log, one.episode_id, one.by, ", ".join(one.kinds)) for one in found.confirmed]
        output.table(f"Confirmed by a review: {len(same)}", ("log", "episode", "by", "what"), same)
        data = [(change.log, change.what, change.why) for change in found.data]
        output.table(f"Data: {len(data)}", ("log", "table", "why"), data)
        output.table("Profile", ("key", found.a, found.b), map(astuple, found.profile))
        erased = (log_id[:HASH_DIGITS] for log_id in found.erased)
        output.warn([f"One of them held log {log_id}, now erased." for log_id in erased])


@dataset.command()
def create(
    name: Annotated[str, Argument(help="The new dataset's name. Its releases are NAME@N.")],
    sources: Annotated[list[str], Argument(help="The releases to merge. The first has the say.")],
    where: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="Keep only such episodes: cause=slip,jam; outcome=success; robot=ur5; "
            "day=2026-01-05..2026-01-09; origin=simulated; log=*.mcap; any kind of label; or a "
            "comparison, as in 'force.z > 40 during insertion'.",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="CONDITION", help="Leave out such episodes.")
    ] = None,
    query: Annotated[
        str | None,
        Option(metavar="SQL", help="Keep only the episodes or logs that this SELECT lists."),
    ] = None,
    trim_start: Annotated[float, Option(min=0, help="Seconds to cut off each start.")] = 0,
    trim_end: Annotated[float, Option(min=0, help="Seconds to cut off each end.")] = 0,
    rate_hz: Annotated[
        float | None, Option(help="The rate of its grid. Default: that of the fastest source.")
    ] = None,
    without_erased: WithoutErased = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Make a release from others, by merging, selecting and trimming. No sample is copied."""
    with answering(as_json) as output:
        from regrasp.releases.coverage import coverage_of
        from regrasp.releases.derive import derive
        from regrasp.releases.regrid import rate_of
        from regrasp.storage.manifest import Recipe
        from regrasp.storage.release import find_release

        chosen, conditions = open_home(home), (tuple(where or ()), tuple(exclude or ()))
        recipe = Recipe(tuple(sources), *conditions, trim_start, trim_end, query)
        with announced(f"Making {name}"):
            made = derive(chosen, name, recipe, without_erased=without_erased, rate_hz=rate_hz)
        coverage, rate_hz = coverage_of(made), rate_of(made)
        rates = {own.pin: rate_of(own) for own in (find_release(chosen, pin) for pin in sources)}
        moved = [f"{pin} (from {own:g} Hz)" for pin, own in rates.items() if own != rate_hz]
        splits = Counter(made.part("episodes")["split"].to_pylist())
        reasons = Counter(made.part("excluded")["reason"].to_pylist())
        output.json(
            _headline(made)
            | {"splits": splits, "excluded": reasons, "rate_hz": rate_hz, "coverage": coverage}
        )
        sizes = ", ".join(f"{count} {split}" for split, count in splits.items())
        grid = f"{rate_hz:g} Hz" + (f", held anew for {', '.join(moved)}" if moved else "")
        about = {"Release": made.pin, "Made from": made.manifest.recipe}
        output.facts(about | {"Episodes": sizes, "Grid": grid})
        output.table("Left out", ("why", "count"), reasons.most_common())
        _show_coverage(output, coverage)
        output.warn(made.manifest.failed_checks)


@dataset.command()
def export(
    release: Pin,
    out: Annotated[Path, Argument(help="A new or empty folder.")],
    layout: Annotated[
        str,
        Option(
            "--format",
            callback=lambda name: name.lower(),
            help="parquet, lerobot, coco, or a plug-in's.",
        ),
    ] = "parquet",
    clock: Annotated[
        Literal["corrected", "received"],
        Option(case_sensitive=False, help="Place samples when measured, or when they arrived."),
    ] = "received",
    licence: Annotated[
        str | None, Option("--license", help="In place of the one in the profile.")
    ] = None,
    creator: Annotated[
        list[str] | None, Option(help="An author, in place of the profile's. It may be repeated.")
    ] = None,
    url: Annotated[str | None, Option(help="Where it will be published, likewise.")] = None,
    doi: Annotated[str | None, Option(help="Its DOI, likewise.")] = None,
    title: Annotated[str | None, Option(help="Its title, likewise.")] = None,
    with_held_out: Annotated[
        bool,
        Option(
            "--with-held-out",
            help="For lerobot: one dataset, which loads validation and test episodes too.",
        ),
    ] = False,
    without_erased: WithoutErased = False,
    despite_failed_checks: DespiteFailedChecks = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Copy a release to plain Parquet, LeRobot 3.0 or COCO, with a card and a citation."""
    with answering(as_json) as output:
        from regrasp.audit.verify_pack import require_verified, verify_pack
        from regrasp.releases.export.extension import export_release
        from regrasp.releases.export.publication import publication_of
        from regrasp.storage.pack import Pack
        from regrasp.storage.release import open_checked

        opened = open_checked(
            open_home(home),
            release,
            without_erased=without_erased,
            despite_failed_checks=despite_failed_checks,
        )
        if opened.folder.home.is_pack:
            pack = Pack(opened.folder.home.path)
            require_verified(pack, verify_pack(pack))
        stated = publication_of(opened).overruled_by(
            license=licence, authors=creator, url=url, doi=doi, title=title
        )
        with announced(f"Exporting {opened.pin}"):
            notes = export_release(opened, out, layout, clock, stated, with_held_out=with_held_out)
        done = {"path": out.resolve(), "format": layout, "clock": clock, "warnings": notes}
        output.json(_headline(opened) | done)
        output.say(f"{opened.pin}, {counted(opened.manifest.episodes, 'episode')}, is in {out}.")
        output.warn(notes)


@dataset.command("compare")
def compare_sensors(
    a: Pin,
    b: Pin,
    match: Matches = None,
    scale: Scales = None,
    held_out: Annotated[
        bool, Option("--held-out", help="Read only B's test episodes, which no fit has seen.")
    ] = False,
    out: Annotated[Path | None, Option(help="The page. Default: with A's reports.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Rank how two releases' channels differ in noise, latency, spectrum, peaks and friction."""
    with answering(as_json) as output:
        from regrasp.report.domain_gap import measure_gaps, spectrum_lines
        from regrasp.report.page import render_page
        from regrasp.report.pairing import Pairing
        from regrasp.storage.release import open_release
        from regrasp.storage.stored import write_whole

        pairing = Pairing.parse(match or (), scale or ())
        first, second = (open_release(open_home(home), pin) for pin in (a, b))
        with activity(f"Comparing {first.pin} with {second.pin}"):
            gaps = measure_gaps(first, second, pairing, held_out=held_out)
        page = out or first.folder.reports / f"{gaps.a}-against-{gaps.b}.html"
        template = "report/templates/domain_gap.html"
        text = render_page(template, gaps=gaps, lines=spectrum_lines, held_out=held_out)
        write_whole(page, text.encode())
        output.json(vars(gaps) | {"report": page})
        output.facts({"Shared channels": len(gaps.channels), "Report": page})
        rows = [(gap.channel, f"{gap.factor:.1f}x", gap.widest) for gap in gaps.channels]
        output.table("Widest gaps", ("channel", "gap", "in"), rows)
        joints = [
            (gap.channel, gap.a, gap.b, gap.factor and f"{gap.factor:.1f}x") for gap in gaps.joints
        ]
        output.table("Friction", ("joint", gaps.a, gaps.b, "gap"), joints)
        seen = [(gap.camera, gap.verdict) for gap in gaps.cameras]
        output.table("Cameras", ("camera", f"in {gaps.b} it"), seen)


def gc(dry_run: DryRun = False, home: HomePath = None, as_json: AsJson = False) -> None:
    """Free caches, and the files that no release and no current table needs."""
    with answering(as_json) as output:
        from rich.filesize import decimal

        from regrasp.releases.garbage import collect_garbage

        with announced("Looking for files that nothing needs"):
            sizes = collect_garbage(open_home(home), dry_run=dry_run)
        output.json({"dry_run": dry_run, "bytes": sum(sizes.values()), "files": list(sizes)})
        verb = "Would free" if dry_run else "Freed"
        output.say(f"{verb} {decimal(sum(sizes.values()))} in {counted(len(sizes), 'file')}.")


def show_plugins(output: Output, plugins: "Sequence[CodeOrigin]") -> None:
    rows = [(code.kind, code.name, code.origin, code.sha256[:HASH_DIGITS]) for code in plugins]
    output.table("Plug-ins", ("kind", "name", "from", "SHA-256"), rows, limit=None)


def show_embeddings(output: Output, cameras: "Sequence[EmbeddedCamera]") -> None:
    rows = [(camera.stream, camera.how, camera.logs, camera.frames) for camera in cameras]
    output.table("Embeddings", ("camera", "how", "logs", "frames"), rows, limit=None)


def _show_coverage(output: Output, coverage: "Coverage") -> None:
    splits = ("train", "validation", "test")
    causes = ((row.value, *row.by_split.values()) for row in coverage.causes)
    output.table("Coverage: episodes by cause", ("cause", *splits), causes)
    rows = (
        (
            row.kind,
            row.value or "not stated",
            *row.by_split.values(),
            ", ".join(f"{cause} {count}" for cause, count in row.by_cause.items()),
        )
        for row in coverage.kinds
    )
    output.table("Coverage: episodes by label", ("kind", "value", *splits, "causes"), rows)
    if coverage.uncounted:
        output.say(f"Not counted, for having too many values: {', '.join(coverage.uncounted)}.")
    if coverage.record_next:
        output.say("\nRecord next", "bold")
        output.say("\n".join(coverage.record_next))


def _headline(release: "Release") -> dict[str, Any]:
    manifest = release.manifest
    return {
        "release": release.pin,
        "digest": release.digest,
        "created_at": manifest.created_at,
        "episodes": manifest.episodes,
        "failed_checks": manifest.failed_checks,
        "recipe": manifest.recipe,
        "erased": sorted(manifest.erased),
    }


def _listing_row(release: dict[str, Any]) -> tuple[object, ...]:
    recipe, erased = release["recipe"], release["erased"]
    remarks = filter(None, [recipe and f"from {recipe}", erased and f"logs erased: {len(erased)}"])
    made, digest = f"{release['created_at']:%Y-%m-%d %H:%M}", release["digest"][:HASH_DIGITS]
    checks = "failed" if release["failed_checks"] else "passed"
    return release["release"], made, release["episodes"], checks, digest, "; ".join(remarks)
