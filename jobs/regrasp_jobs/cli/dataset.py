"""Commands on releases."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Typer

from regrasp_jobs.cli.options import AsJson, HomePath, Pin
from regrasp_jobs.cli.output import answering

if TYPE_CHECKING:
    from regrasp.lake.release import Release

dataset = Typer(help="List and show releases.", no_args_is_help=True)


@dataset.command("list")
def list_releases(
    name: Annotated[str | None, Argument(help="One profile. Default: all.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """List the releases."""
    with answering(as_json) as output:
        from regrasp.home import Home
        from regrasp.lake.release import all_releases

        chosen = Home.at(home)
        folders = map(chosen.existing, [name] if name else chosen.names())
        releases = [_headline(each) for folder in folders for each in all_releases(folder)]
        output.json({"releases": releases})
        rows = [
            (
                each["release"],
                f"{each['created_at']:%Y-%m-%d %H:%M}",
                each["episodes"],
                "failed" if each["failed_checks"] else "passed",
                each["digest"][:12],
            )
            for each in releases
        ]
        output.table(
            "Releases", ("release", "made, UTC", "episodes", "checks", "digest"), rows, None
        )
        if not releases:
            output.say(f"{chosen.path} holds no release yet. Make one with `regrasp run LOGS`.")


@dataset.command()
def show(release: Pin, home: HomePath = None, as_json: AsJson = False) -> None:
    """Show a release's digest, splits, labels and channels."""
    with answering(as_json) as output:
        from regrasp.home import Home
        from regrasp.lake.release import open_release

        opened = open_release(Home.at(home), release)
        episodes = opened.part("episodes").to_pylist()
        sizes = Counter(each["split"] for each in episodes)
        groups = {
            split: sorted({each["group"] for each in episodes if each["split"] == split})
            for split in sizes
        }
        counted = opened.part("labels").group_by(["kind", "source"]).aggregate([([], "count_all")])
        labels = counted.rename_columns({"count_all": "count"}).sort_by("kind").to_pylist()
        quarantined = opened.part("quarantined").select(["episode_id", "log", "reason"]).to_pylist()
        channels = opened.manifest.channels
        output.json(
            _headline(opened)
            | {"splits": sizes, "groups": groups, "labels": labels}
            | {"channels": channels, "quarantined": quarantined}
        )
        output.facts(
            {
                "Release": opened.pin,
                "Digest": opened.digest,
                "Made": f"{opened.manifest.created_at:%Y-%m-%d %H:%M} UTC",
                "Episodes": f"{len(episodes)}, and {len(quarantined)} quarantined",
                "Grid": f"{len(channels)} channels at {opened.profile.align.rate_hz:g} Hz",
            }
        )
        rows = [(split, sizes[split], _some(groups[split])) for split in sizes]
        output.table("Splits", ("split", "episodes", "groups"), rows)
        output.table("Labels", ("kind", "source", "count"), (list(row.values()) for row in labels))
        output.table("Channels", ("channel",), ([channel] for channel in channels))
        output.warn(opened.manifest.failed_checks)


def _headline(release: "Release") -> dict[str, Any]:
    manifest = release.manifest
    return {
        "release": release.pin,
        "digest": release.digest,
        "created_at": manifest.created_at,
        "episodes": manifest.episodes,
        "failed_checks": manifest.failed_checks,
    }


def _some(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
