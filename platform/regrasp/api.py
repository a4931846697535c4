"""Releases and models, as researchers open them."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from regrasp.core.progress import announced
from regrasp.registry.lookup import find_model, open_registry, require_same_files
from regrasp.releases.dataset import Dataset
from regrasp.storage.home import Home
from regrasp.storage.pack import pack_meant
from regrasp.storage.release import open_checked
from regrasp.storage.tombstones import erasures_affecting

if TYPE_CHECKING:
    from regrasp.models.model import Model


def dataset(
    pin: str | Path,
    home: str | Path | None = None,
    *,
    without_erased: bool = False,
    despite_failed_checks: bool = False,
) -> Dataset:
    """Open the release `name@N`, the one with a digest, a bare name's newest, or a pack in place.

    One from which a log was erased opens only `without_erased`, as it no longer has all its rows.
    One that failed a blocking suite opens only `despite_failed_checks`.
    """
    return Dataset(
        open_checked(
            Home.at(home),
            pin,
            without_erased=without_erased,
            despite_failed_checks=despite_failed_checks,
        )
    )


def query(
    sql: str,
    pin_or_profile: str,
    home: str | Path | None = None,
    *,
    without_erased: bool = False,
    despite_failed_checks: bool = False,
) -> pa.Table:
    """The answer to a SELECT on a release, `name@N`, or on a profile as it is now."""
    from regrasp.releases.query.database import ask
    from regrasp.releases.query.sources import open_queried

    accepted = {"without_erased": without_erased, "despite_failed_checks": despite_failed_checks}
    return ask(open_queried(Home.at(home), pin_or_profile, **accepted), sql)


def model(reference: str | Path, home: str | Path | None = None) -> "Model":
    """Load the registered model `name/N` or `name/champion`, or the one in a pack."""
    chosen = Home.at(home)
    if pack := pack_meant(chosen, reference):
        from regrasp.sharing.models import load_model

        return load_model(pack)
    registered = find_model(chosen, str(reference))
    for erasure in erasures_affecting(chosen, registered.release):
        warnings.warn(f"{reference} was made with data that is now erased. {erasure}", stacklevel=2)
    require_same_files(chosen, registered)
    with announced(f"Loading {registered.reference}"):
        return open_registry(chosen).load(registered)
