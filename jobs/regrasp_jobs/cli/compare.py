"""The command that compares the sensors of two releases."""

from pathlib import Path
from typing import Annotated

from typer import Option

from regrasp.core.errors import UsageError
from regrasp_jobs.cli.options import AsJson, HomePath, Pin
from regrasp_jobs.cli.output import answering


def compare(
    a: Pin,
    b: Pin,
    match: Annotated[
        list[str] | None,
        Option(metavar="A=B", help="Pair a stream, or a stream:channel, that B names otherwise."),
    ] = None,
    out: Annotated[Path | None, Option(help="The page. Default: with A's reports.")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Rank how two releases' channels differ in noise, latency, spectrum and peaks."""
    with answering(as_json) as output:
        from regrasp.report.domain_gap import measure_gaps, spectrum_lines
        from regrasp.report.page import render_page
        from regrasp.storage.home import Home
        from regrasp.storage.release import open_release
        from regrasp.storage.stored import write_whole

        if unpaired := [pair for pair in match or () if "=" not in pair]:
            raise UsageError(f'--match "{unpaired[0]}" pairs nothing. Write NAME_IN_A=NAME_IN_B.')
        pairs = (pair.split("=", 1) for pair in match or ())
        renames = {ours.strip(): theirs.strip() for ours, theirs in pairs}
        first, second = (open_release(Home.at(home), pin) for pin in (a, b))
        gaps = measure_gaps(first, second, renames)
        page = out or first.folder.reports / f"{gaps.a}-against-{gaps.b}.html"
        text = render_page("report/templates/domain_gap.html", gaps=gaps, lines=spectrum_lines)
        write_whole(page, text.encode())
        output.json(vars(gaps) | {"report": page})
        output.facts({"Shared channels": len(gaps.channels), "Report": page})
        rows = [(gap.channel, f"{gap.factor:.1f}x", gap.widest) for gap in gaps.channels]
        output.table("Widest gaps", ("channel", "gap", "in"), rows)
