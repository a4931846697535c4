"""A pack's provenance, as an in-toto Statement whose predicate is SLSA Provenance v1."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from regrasp.core.records import CodeOrigin
from regrasp.core.software import Software
from regrasp.registry.provenance import Registered
from regrasp.storage.release import Release

Resource = dict[str, Any]
"""An in-toto ResourceDescriptor."""


def statement(release: Release, model: Registered | None, subjects: Mapping[str, str]) -> bytes:
    """`subjects` are the manifest, which has the hashes of all data, and a model's files."""
    manifest = release.manifest
    parameters: dict[str, object] = {"release": release.pin, "digest": release.digest}
    parameters |= {"profile": release.profile_toml}
    parameters |= {"recipe": str(manifest.recipe)} if manifest.recipe else {}
    inputs = [*_raw_logs(release), *_code("release", manifest.software, manifest.plugins)]
    if model:
        parameters |= {"model": model.reference, "seed": model.seed}
        inputs += _code("model", model.software, model.packages)
        if model.source:
            inputs.append(_resource(model.source, {"sha256": model.source_sha256}, made="model"))
    made_by = (model or manifest).software
    builder = {"regrasp": made_by.code_version, "python": made_by.python} if made_by else {}
    predicate = {
        "buildDefinition": {
            "buildType": f"urn:regrasp:{'model' if model else 'release'}:v1",
            "externalParameters": parameters,
            "resolvedDependencies": inputs,
        },
        "runDetails": {"builder": {"id": "urn:regrasp", "version": builder}},
    }
    whole = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": subjects[name]}} for name in subjects],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": predicate,
    }
    return json.dumps(whole, indent=2).encode()


def _raw_logs(release: Release) -> Iterator[Resource]:
    """Each file of each log. The id of a recording within a container is no file's SHA-256."""
    logs = release.part("logs").select(["log", "log_id", "file_names", "file_hashes"])
    for log in logs.to_pylist():
        about = {"log": log["log"], "log_id": log["log_id"]}
        for name, sha256 in zip(log["file_names"], log["file_hashes"], strict=True):
            yield _resource(name, {"sha256": sha256}, **about)
        if not log["file_hashes"]:
            yield _resource(log["log"], {"regraspLogId": log["log_id"]}, **about)


def _code(
    made: str, software: Software | None, plugins: tuple[CodeOrigin, ...]
) -> Iterator[Resource]:
    if software:
        digest = {"regraspSource": software.source_sha256}
        digest |= {"gitCommit": software.commit} if software.commit else {}
        about = {"version": software.version, "uncommitted_changes": software.is_modified}
        yield _resource("regrasp", digest, made=made, **about)
        for name, version in software.libraries.items():
            package = f"pkg:pypi/{name.lower().replace('_', '-')}@{version.replace('+', '%2B')}"
            yield {"name": name, "uri": package, "annotations": {"made": made}}
    for code in plugins:
        yield _resource(code.name, {"sha256": code.sha256}, made=made, origin=code.origin)


def _resource(name: str, digest: Mapping[str, str | None], **annotations: object) -> Resource:
    return {"name": name, "digest": digest, "annotations": annotations}
