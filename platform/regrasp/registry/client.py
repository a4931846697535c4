"""The model registry, which is MLflow. It is reached through a client, never through globals."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import urlparse

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric, Param, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy.exc import SQLAlchemyError

from regrasp.core.errors import (
    DeletedModelError,
    ForeignModelError,
    OutageError,
    UsageError,
    list_choices,
)
from regrasp.engine.plugins import Plugin
from regrasp.evaluation.record import Evaluation
from regrasp.evaluation.summary import TextTable, comparison_table, metrics
from regrasp.models.card import Card
from regrasp.models.interface import SOURCE_FILE
from regrasp.profile.schema import PROFILE_FILE
from regrasp.registry.model_files import (
    CARD_FILE,
    DESCRIPTION_PATH,
    EVALUATION_FILE,
    PYFUNC_FOLDER,
    WEIGHTS_FOLDER,
    card_in,
    evaluation_in,
    hashes_in,
)
from regrasp.registry.provenance import (
    FORMAT,
    FORMAT_TAG,
    REGISTERED,
    SHOWN_TAG,
    ListedVersion,
    Provenance,
    Registered,
    RegistryListing,
    as_key,
    delta_tags,
)

if TYPE_CHECKING:
    from regrasp.models.model import Model

LONGEST_DATASET_DIGEST = 36
COMPARED_FIGURES = ("merit", "auroc", "noticed", "named", "weight")
ABSENT, EXISTS = "RESOURCE_DOES_NOT_EXIST", "RESOURCE_ALREADY_EXISTS"

# MLflow would print links and progress bars, and wait minutes for a server that is down.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
logging.getLogger("mlflow").setLevel(logging.WARNING)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError) as error:
        raise OutageError(
            f"The model registry failed: {error}\n"
            "Check MLFLOW_TRACKING_URI if it is set, or else the home's mlflow folder."
        ) from error


@contextmanager
def _ignoring(error_code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


class Registry:
    """Models by name and version, each with the run that holds its scores and provenance."""

    @_explained()
    def __init__(self, tracking_uri: str, artifact_folder: Path) -> None:
        """Files go to `artifact_folder`, unless the URI is of a server, which keeps its own."""
        self._client = MlflowClient(tracking_uri, registry_uri=tracking_uri)
        self._is_server = urlparse(tracking_uri).scheme in ("http", "https")
        self._artifact_folder = artifact_folder.absolute()

    @_explained()
    def open_run(self, name: str, provenance: Provenance, earlier: str | None = None) -> str:
        """The id of a training's run: an earlier one if that is still there, or else a new one."""
        with _ignoring(ABSENT):
            if earlier and self._client.get_run(earlier).info.lifecycle_stage == "active":
                self._client.update_run(earlier, "RUNNING")
                return earlier
        experiment, tags = self._experiment(name), _tags(provenance)
        run = self._client.create_run(experiment, tags=tags, run_name=provenance.release)
        return str(run.info.run_id)

    @_explained()
    def close_run(self, run_id: str, status: str) -> None:
        self._client.set_terminated(run_id, status)

    @_explained()
    def log_loss(self, run_id: str, family: str, step: int, loss: float) -> None:
        self._client.log_metric(run_id, f"loss/{as_key(family)}", loss, step=step)

    @_explained()
    def register(
        self,
        name: str,
        write: Callable[[Path], object],
        provenance: Provenance,
        run_id: str | None = None,
        above: int = 0,
    ) -> Registered:
        """Fill a run and add the next version. The version comes last, so it is never partial.

        `write` puts the model's files into a folder. MLflow counts from 1 again once a name is
        deleted, so numbers up to `above` are passed over.
        """
        client = self._client
        run = client.get_run(self.open_run(name, provenance, run_id)).info
        # A local run's own URI is where the home first was, which may since have been moved.
        local = self._artifact_folder / name / run.run_id / "artifacts"
        files = run.artifact_uri if self._is_server else local.as_uri()
        status = "FAILED"
        try:
            with TemporaryDirectory() as scratch:
                write(folder := Path(scratch))
                (folder / PROFILE_FILE).write_text(provenance.profile_toml, "utf-8")
                card, evaluation = card_in(folder), evaluation_in(folder)
                self._log_figures(run.run_id, folder, card, evaluation, provenance)
                get_artifact_repository(files, client.tracking_uri).log_artifacts(scratch)
            compared = _as_markdown(comparison_table(card))
            client.set_tag(run.run_id, "mlflow.note.content", compared)
            status = "FINISHED"
        finally:
            client.set_terminated(run.run_id, status)
        with _ignoring(EXISTS):
            client.create_registered_model(name)
        source = f"{files}/{PYFUNC_FOLDER}"
        tags = _tags(provenance) | {"experiment_id": run.experiment_id, FORMAT_TAG: FORMAT}
        text = "\n\n".join([compared, *card.limits, *evaluation.warnings])
        add_version = partial(client.create_model_version, tags=tags, description=text)
        while int((version := add_version(name, source, run.run_id)).version) <= above:
            client.delete_model_version(name, version.version)
        client.update_run(run.run_id, name=f"{name}/{version.version}")
        return _registered(version)

    @_explained()
    def versions(self, name: str | None = None) -> list[Registered]:
        """The versions of one model or of all, oldest first. Other tools' models are left out."""
        ours = self._search(f"tags.{FORMAT_TAG} = '{FORMAT}'")
        found = [_registered(version) for version in ours if name in (None, version.name)]
        return sorted(found, key=lambda registered: (registered.name, registered.version))

    @_explained()
    def resolve(self, reference: str) -> Registered:
        """The version `name/N`, or a bare name's newest. MLflow's aliases are not trusted."""
        name, _, version = reference.partition("/")
        with _ignoring(ABSENT):
            if version.isdecimal():
                return _registered(self._client.get_model_version(name, version))
            if not version and (newest := self._client.search_model_versions(f"name = '{name}'")):
                return _registered(max(newest, key=lambda found: int(found.version)))
        known = [registered.reference for registered in self.versions()]
        way_out = "Train one with `regrasp run LOGS`."
        if known:
            way_out = f"The registry has: {list_choices(reference, known)}."
        raise UsageError(f'No model "{reference}". {way_out}')

    @_explained()
    def listing(self, name: str) -> RegistryListing:
        listing = RegistryListing({}, {})
        with _ignoring(ABSENT):
            for alias, number in self._client.get_registered_model(name).aliases.items():
                listing.aliases[alias] = str(number)
            for version in self._search(f"name = '{name}'"):
                listing.versions[int(version.version)] = ListedVersion(version.run_id, version.tags)
        return listing

    @_explained()
    def set_alias(self, name: str, alias: str, version: str | None) -> None:
        if version is None:
            self._client.delete_registered_model_alias(name, alias)
        else:
            self._client.set_registered_model_alias(name, alias, version)

    @_explained()
    def set_tag(self, name: str, version: int, key: str, value: str | None) -> None:
        if value is None:
            self._client.delete_model_version_tag(name, str(version), key)
        else:
            self._client.set_model_version_tag(name, str(version), key, value)

    @_explained()
    def set_run_tag(self, run_id: str, key: str, value: str | None) -> None:
        """A run that was deleted is left alone."""
        if value is not None and self._client.get_run(run_id).info.lifecycle_stage == "active":
            self._client.set_tag(run_id, key, value)

    @_explained()
    def show_in_experiment(self, registered: Registered) -> None:
        """List a version among its experiment's models, unless its run was deleted."""
        model_id = "none"
        with _ignoring(ABSENT):
            run = self._client.get_run(registered.run_id)
            if run.info.lifecycle_stage == "active":
                model_id = self._log_model(registered, run)
        self.set_tag(registered.name, registered.version, SHOWN_TAG, model_id)

    def load(self, registered: Registered) -> "Model":
        """The model itself."""
        from regrasp.models.model import Model

        with self.fetched(registered, WEIGHTS_FOLDER) as folder:
            return Model.load(folder)

    def evaluation(self, registered: Registered) -> Evaluation:
        """The held-out scores that the model was registered with."""
        with self.fetched(registered, EVALUATION_FILE) as file:
            return Evaluation.model_validate_json(file.read_bytes())

    def card(self, registered: Registered) -> Card:
        with self.fetched(registered, CARD_FILE) as file:
            return Card.model_validate_json(file.read_bytes())

    def source(self, registered: Registered) -> Plugin | None:
        """Of a user's own model, the code that it was trained with."""
        if registered.source is None:
            return None
        with self.fetched(registered, f"{WEIGHTS_FOLDER}/{SOURCE_FILE}") as file:
            return Plugin(registered.source, file.read_bytes())

    def file_hashes(self, registered: Registered) -> dict[str, str]:
        with self.fetched(registered) as folder:
            return hashes_in(folder)

    def _search(self, condition: str) -> list[ModelVersion]:
        pages = [self._client.search_model_versions(condition)]
        while token := pages[-1].token:
            pages.append(self._client.search_model_versions(condition, page_token=token))
        return [version for page in pages for version in page]

    @_explained()
    def _require_held(self, registered: Registered) -> None:
        with _ignoring(ABSENT):
            version = self._client.get_model_version(registered.name, str(registered.version))
            if version.run_id == registered.run_id:
                return
        raise DeletedModelError(
            f"{registered.reference} was deleted in MLflow, or MLFLOW_TRACKING_URI names another "
            f"registry. Restore it, or run `regrasp train {registered.release}`."
        )

    @contextmanager
    def fetched(self, registered: Registered, artifact: str = "") -> Iterator[Path]:
        """One of a model's files or folders, or all, on this machine."""
        self._require_held(registered)
        # MLflow remembers where the home was. After a move, the files are found all the same.
        kept = self._artifact_folder / registered.name / registered.run_id / "artifacts" / artifact
        if not self._is_server and kept.exists():
            yield kept
            return
        with TemporaryDirectory() as scratch:
            try:
                path = self._client.download_artifacts(registered.run_id, artifact, scratch)
            except (MlflowException, OSError) as error:
                raise OutageError(
                    f"{registered.reference}: the registry cannot fetch its files: "
                    f"{error}\nRestore them, or run `regrasp train {registered.release}`."
                ) from error
            yield Path(path)

    def _experiment(self, name: str) -> str:
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            location = None if self._is_server else (self._artifact_folder / name).as_uri()
            # Not every MLflow heeds this tag. Its newest pages go by the browser's last choice.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return str(self._client.create_experiment(name, location, tags))
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _log_model(self, registered: Registered, run: Run) -> str:
        """With the run's settings and scores. It is external, as its files stay with the run."""
        client, run_id = self._client, registered.run_id
        versions = json.dumps([{"name": registered.name, "version": registered.version}])
        tags = {"mlflow.modelVersions": versions, "mlflow.model.isExternal": "true"}
        name = f"{as_key(registered.name)}-{registered.version}"
        model = client.create_logged_model(
            run.info.experiment_id, name, run_id, tags, run.data.params
        )
        # With their own times, these are not entered into the run a second time.
        scores = [
            Metric(score.key, score.value, score.timestamp, score.step, model.model_id)
            for score in run.data.to_proto().metrics
            if not score.key.startswith(("loss/", "compared/"))
        ]
        client.log_batch(run_id, scores)
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        client.finalize_logged_model(model.model_id, "READY")
        return str(model.model_id)

    def _log_figures(
        self, run_id: str, files: Path, card: Card, evaluation: Evaluation, provenance: Provenance
    ) -> None:
        described = json.loads((files / DESCRIPTION_PATH).read_bytes())
        params = described["profile"]["model"]
        params |= {"release": provenance.release, "channels": len(described["channels"])}
        params |= {"rate_hz": card.rate_hz, "threshold": card.threshold.score}
        figures = metrics(evaluation)
        for row, figure in product(card.candidates, COMPARED_FIGURES):
            if (value := getattr(row, figure)) is not None:
                figures[f"compared/{as_key(row.name)}/{figure}"] = value
        now_ms = int(time.time() * 1000)
        measured = [Metric(key, value, now_ms, 0) for key, value in figures.items()]
        settings = [Param(key, str(value)) for key, value in params.items()]
        self._client.log_batch(run_id, measured, settings)
        # MLflow's own field is too short for a SHA-256, so the whole of it stands beside.
        delta = {"lake": provenance.delta_lake, "delta_versions": provenance.delta_versions}
        source = json.dumps({"release": provenance.release, "sha256": provenance.digest, **delta})
        digest = provenance.digest[:LONGEST_DATASET_DIGEST]
        release = Dataset(provenance.release, digest, "regrasp", source)
        tags = [InputTag("mlflow.data.context", "training"), InputTag("sha256", provenance.digest)]
        self._client.log_inputs(run_id, [DatasetInput(release, tags)])


def _tags(provenance: Provenance) -> dict[str, str]:
    """Each plug-in gets a tag to search by. `packages` repeats the model's own, to be read back."""
    plain = {key: value for key, value in vars(provenance).items() if isinstance(value, str | int)}
    tags = {key: str(value) for key, value in plain.items() if key != "profile_toml"}
    for code in (*provenance.release_plugins, *provenance.packages):
        tags[f"plugin.{code.kind}.{as_key(code.name)}"] = f"{code.origin} {code.sha256}"
    tags |= delta_tags(provenance.delta_versions)
    if provenance.packages:
        tags["packages"] = json.dumps([asdict(package) for package in provenance.packages])
    if software := provenance.software:
        tags["software"] = json.dumps(asdict(software))
        tags |= {"mlflow.source.git.commit": software.commit} if software.commit else {}
    return tags


def _as_markdown(table: TextTable) -> str:
    """As an indented block of text, because MLflow draws a table with no gap between columns."""
    rows = [[" ".join(cell.split()) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([f"{table.title}:", "", *lines])


def _registered(version: ModelVersion) -> Registered:
    tags = version.tags
    if FORMAT_TAG not in tags:
        raise ForeignModelError(
            f"{version.name}/{version.version} is in MLflow, but someone else registered it there, "
            "not regrasp. It has no release, scores or lineage, so regrasp cannot run, trace or "
            "approve it. To give it those, train it with `regrasp train PIN --model FILE.py:CLASS`."
        )
    # Tags are text, which validation converts.
    own = {"name": version.name, "version": version.version, "run_id": version.run_id}
    nested = {key: json.loads(tags[key]) for key in ("packages", "software") if key in tags}
    return REGISTERED.validate_python(tags | own | nested)
