"""Commands that take a release or a model from one home to another."""

from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

from regrasp.core.progress import announced
from regrasp.core.units import counted
from regrasp_jobs.cli.dataset import DespiteFailedChecks, WithoutErased
from regrasp_jobs.cli.options import AsJson, HomePath, PublishedHead, open_home, path_or_uri
from regrasp_jobs.cli.output import answering


def pack(
    subject: Annotated[
        str, Argument(metavar="PIN_OR_MODEL", help="A release, name@N, or a model, name/N.")
    ],
    out: Annotated[
        Path,
        Argument(parser=path_or_uri, metavar="OUT", help="A new folder, or s3://BUCKET/FOLDER."),
    ],
    without_erased: WithoutErased = False,
    despite_failed_checks: DespiteFailedChecks = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Write a release, or a model with its release, into one folder for someone else."""
    with answering(as_json) as output:
        from regrasp.sharing import pack as packing

        with announced(f"Packing {subject}"):
            packed = packing.pack(
                open_home(home),
                subject,
                out,
                without_erased=without_erased,
                despite_failed_checks=despite_failed_checks,
            )
        output.json(packed)
        output.facts(
            {
                "Pack": f"{packed.path} ({counted(packed.files, 'file')}, {decimal(packed.bytes)})",
                "Model": packed.model,
                "Release": packed.release,
                "Digest": packed.digest,
                "Head": packed.head.sha256,
            }
        )
        output.say(
            "\nSend the head by another way than the pack, for `regrasp verify --head`.", "dim"
        )
        output.warn(packed.warnings)


def unpack(
    folder: Annotated[str, Argument(help="A pack, here or at s3://BUCKET/FOLDER.")],
    name: Annotated[
        str | None, Option(help="What to call it here. Default: its own name, if that is free.")
    ] = None,
    head: PublishedHead = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Check a pack and take it into this home. Only what is new is copied."""
    with answering(as_json) as output:
        from regrasp.audit.published_head import as_head
        from regrasp.sharing import unpack as unpacking
        from regrasp.storage.pack import Pack

        with announced(f"Unpacking {folder}"):
            made = unpacking.unpack(open_home(home), Pack.at(folder), name, as_head(head))
        output.json(made)
        copied = f"{counted(made.copied, 'data file')}, {decimal(made.bytes)}"
        output.facts(
            {
                "Model": made.model,
                "Release": made.release,
                "Digest": made.digest,
                "Copied": f"{copied}; {made.already_here:,} were here already",
            }
        )
        output.warn(made.warnings)
