"""Arguments and options that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Context, Option

from regrasp.core.errors import UsageError

if TYPE_CHECKING:
    from regrasp.storage.home import Home


def open_home(path: Path | None) -> "Home":
    """The home that `--home` names. Importing it late keeps `--help` quick."""
    from regrasp.storage.home import Home

    return Home.at(path)


def path_or_uri(text: str) -> Path:
    from regrasp.storage.places import place

    try:
        return place(text)
    except UsageError as error:
        raise BadParameter(str(error)) from None


def _with_its_plugins(context: Context, path: Path | None) -> Path | None:
    """For as long as the command runs, the plug-in files are those of the home that it names."""
    if path and not path.is_file():
        from regrasp.engine.extensions import files_in, using

        context.with_resource(using(files_in(open_home(path))))
    return path


AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be removed, and remove nothing.")]
HomePath = Annotated[
    Path | None,
    Option(
        "--home",
        callback=_with_its_plugins,
        help="Where all is kept. Default: REGRASP_HOME, else ./.regrasp.",
    ),
]
Logs = Annotated[
    Path,
    Argument(
        parser=path_or_uri, metavar="LOGS", help="A folder of logs, one log, or s3://BUCKET/FOLDER."
    ),
]
Name = Annotated[str | None, Option("--name", help="The profile's name. Default: the folder's.")]
ProfilePath = Annotated[
    Path | None,
    Option("--profile", help="A regrasp.toml. Default: the one beside the logs, if there is one."),
]
OnlyProfile = Annotated[str | None, Argument(help="A profile. Default: the home's only one.")]
ModelName = Annotated[str, Argument(help="A registered model: name/N or name/champion.")]
Pin = Annotated[str, Argument(help="A release: name@N, its digest, or a bare name for the newest.")]
RawLogs = Annotated[
    list[Path] | None,
    Option(
        "--logs",
        parser=path_or_uri,
        metavar="FOLDER",
        help="Where the raw logs are now. Each must be there, under any name. May be repeated.",
    ),
]
PublishedHead = Annotated[
    str | None,
    Option("--head", metavar="SHA256", help="A head of the record that was published elsewhere."),
]
AcceptMissing = Annotated[
    bool, Option("--accept-missing", help="Go on, however many logs or labels have gone.")
]


def require_place_for(out: Path | None) -> None:
    """Refuse an `--out` that cannot be written as a file, before the work is done."""
    if out and (out.is_dir() or not out.absolute().parent.is_dir()):
        raise UsageError(f"{out}: is no file in a folder that exists. Give another --out.")
