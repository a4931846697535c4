"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be removed, and remove nothing.")]
HomePath = Annotated[
    Path | None,
    Option("--home", help="Where all is kept. Default: REGRASP_HOME, else ./.regrasp."),
]
Logs = Annotated[Path, Argument(help="A folder of logs, or one log.")]
Name = Annotated[str | None, Option("--name", help="The profile's name. Default: the folder's.")]
ProfilePath = Annotated[
    Path | None,
    Option("--profile", help="A regrasp.toml. Default: the one beside the logs, if there is one."),
]
OnlyProfile = Annotated[str | None, Argument(help="A profile. Default: the home's only one.")]
ModelName = Annotated[str, Argument(help="A registered model: name/N or name/champion.")]
Pin = Annotated[str, Argument(help="A release: name@N, or a bare name for the newest.")]
