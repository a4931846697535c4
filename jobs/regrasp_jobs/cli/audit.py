"""Commands for auditors: trace, verify, audit and erase."""

from collections import Counter
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from regrasp.core.errors import UsageError
from regrasp.core.progress import activity
from regrasp.core.software import described
from regrasp.core.units import counted
from regrasp_jobs.cli.dataset import HASH_DIGITS, show_embeddings, show_plugins
from regrasp_jobs.cli.options import AsJson, DryRun, HomePath, PublishedHead, RawLogs, open_home
from regrasp_jobs.cli.output import ANSWER_IS_NO, MOST_ROWS, Output, answering, clock_time

if TYPE_CHECKING:
    from regrasp.audit.trace import ModelTrace

MODEL_HELP = "A model, name/N or name/champion, or the folder of its pack."
LOG_HELP = "A log's file, its name or its SHA-256."


def trace(
    model: Annotated[str | None, Argument(help=f"{MODEL_HELP} Or its exported folder.")] = None,
    log: Annotated[str | None, Option(help=f"Trace forward instead. {LOG_HELP}")] = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Trace a model back to its episodes, or a log to the releases and models that used it."""
    with answering(as_json) as output:
        from regrasp.audit.exported_models import export_meant, trace_export
        from regrasp.audit.trace import trace_log, trace_model, trace_pack
        from regrasp.storage.pack import pack_meant

        if model and not log:
            if folder := export_meant(chosen := open_home(home), model):
                found = trace_export(chosen, folder)
            elif pack := pack_meant(chosen, model):
                found = trace_pack(pack)
            else:
                found = trace_model(chosen, model)
            if as_json:
                output.json(found.to_json())
            else:
                _show_trace(output, found)
        elif log and not model:
            used = trace_log(open_home(home), log)
            output.json({"log": log, **vars(used)})
            facts = {"Releases": used.releases, "Models": used.models, "Exports": used.exports}
            output.facts({"Log": log} | {name: _listed(names) for name, names in facts.items()})
            columns = ("release", "id", "split", "log")
            rows = ([episode[name] for name in columns] for episode in used.episodes)
            output.table("Episodes", columns, rows)
            output.warn(list(map(str, used.erasures)))
            if not used.releases:
                raise Exit(ANSWER_IS_NO)
        else:
            raise UsageError("Give either a model, such as kitting/1, or --log FILE.")


def verify(
    subject: Annotated[
        str, Argument(help="A model, name/N, a release, name@N, a pack or an exported model.")
    ],
    logs: RawLogs = None,
    head: PublishedHead = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Recompute every hash from the weights to the raw logs. Exits 1 if a byte has changed."""
    with answering(as_json) as output:
        from regrasp.audit import verify as chain
        from regrasp.audit.exported_models import export_meant, verify_export
        from regrasp.audit.published_head import as_head
        from regrasp.audit.raw_logs import RAW_LOG
        from regrasp.audit.verify_pack import verify_pack
        from regrasp.ingest.scan import whereabouts
        from regrasp.storage.pack import pack_meant

        chosen, head = open_home(home), as_head(head)
        if folder := export_meant(chosen, subject):
            result = verify_export(chosen, folder, whereabouts(chosen), logs or (), head)
        elif pack := pack_meant(chosen, subject):
            result = verify_pack(pack, logs or (), head)
        else:
            result = chain.verify(chosen, subject, whereabouts(chosen), logs or (), head)
        output.json(result)
        output.table("Checked", ("what", "count"), result.checked.items())
        header = ("what", "state", "where", "why")
        for title, problems in {"Problems": result.problems, "Absent": result.absent}.items():
            rows = ((found.what, found.state, found.path, found.message) for found in problems)
            output.table(title, header, rows)
        erased = (log_id[:HASH_DIGITS] for log_id in result.erased)
        output.warn([f"Log {log_id} was erased. Only its hash counts." for log_id in erased])
        output.warn(result.not_checked)
        if not result.ok:
            output.say(f"\n{result.subject} does not verify.", "red")
            raise Exit(ANSWER_IS_NO)
        output.say(f"\nThe record's head is entry {result.head.number}, {result.head.sha256}")
        read = f"{result.checked[RAW_LOG]:,} of its {counted(result.raw_logs, 'raw log')}"
        output.say(f"{result.subject} verifies, with {read}.", "green")


def audit(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    out: Annotated[
        Path | None,
        Option("--out", help="The page. Default: with the profile's reports, or for a pack here."),
    ] = None,
    logs: RawLogs = None,
    head: PublishedHead = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Write one page on a model for people who do not program, and the same facts as JSON."""
    with answering(as_json) as output:
        from regrasp.audit.page import gather_facts, gather_facts_of_pack, write_audit
        from regrasp.audit.published_head import as_head
        from regrasp.audit.raw_logs import RAW_LOG
        from regrasp.ingest.scan import whereabouts
        from regrasp.storage.pack import pack_meant

        chosen, head = open_home(home), as_head(head)
        if pack := pack_meant(chosen, model):
            chosen, facts = pack.home, gather_facts_of_pack(pack, logs or (), head)
        else:
            facts = gather_facts(chosen, model, whereabouts(chosen), logs or (), head)
        page, data = write_audit(chosen, facts, out)
        output.json({"page": page, "json": data, **vars(facts)})
        verdict = "holds" if facts.verification.ok else "is broken; see `regrasp verify`"
        check = facts.verification
        read = f"{check.checked[RAW_LOG]:,} of {check.raw_logs:,} were read"
        output.facts(
            {"Model": facts.model, "Chain": verdict, "Raw logs": read, "Page": page, "JSON": data}
        )
        output.warn(check.not_checked)
        output.warn(list(map(str, facts.erasures)))
        if not facts.verification.ok:
            raise Exit(ANSWER_IS_NO)


def erase(
    log: Annotated[str, Argument(help=LOG_HELP)],
    reason: Annotated[
        str, Option(help="Why, such as a request's number. It is kept for good: name no person.")
    ] = "",
    several: Annotated[bool, Option("--all", help="Erase every log that LOG stands for.")] = False,
    dry_run: DryRun = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Remove all that came from a log, for good, and keep it from being taken in again."""
    with answering(as_json) as output:
        from regrasp.audit import erase as erasing

        chosen = open_home(home)

        def forget_runs(profiles: Collection[str]) -> None:
            from regrasp_jobs import history

            history.forget_runs(chosen, profiles)

        with activity("Looking" if dry_run else "Erasing"):
            erasure = erasing.erase(
                chosen, log, reason.strip(), forget_runs, several=several, dry_run=dry_run
            )
        output.json({"dry_run": dry_run, **asdict(erasure)})
        logs = {
            erased["sha256"]: f"{erased['log'] or 'log'} ({str(erased['sha256'])[:HASH_DIGITS]})"
            for erased in erasure.logs
        }
        copies = [logs.pop(log_id) for log_id in erasure.copies]
        output.facts(
            {
                "Would erase" if dry_run else "Erased": _listed(logs.values()),
                "With its copies": ", ".join(copies) or None,
                "Releases": _listed(erasure.releases),
                "Models": _listed(erasure.models),
            }
        )
        kinds = dict.fromkeys(erasure.shared_files, "its part of a file with other logs")
        yours = [(kinds.get(path, "raw file"), path) for path in erasure.raw_files]
        yours += [("its rows", "any labels file beside the logs")] if yours else []
        yours += [("export, pack, sheet or other copy", path) for path in erasure.exports]
        output.table("Yours to delete", ("what", "where"), yours, limit=None)
        advice = "Another log had the same name. If it is the same recording: regrasp erase"
        output.warn([f"{advice} {log_id}" for log_id in erasure.namesakes])
        alike = [
            (other["log"], f"regrasp erase {str(other['sha256'])[:HASH_DIGITS]}")
            for other in erasure.alike
        ]
        header = "log", "if it must go too"
        output.table("Other logs with some of the same readings", header, alike, limit=None)
        if erasure.models and not dry_run:
            output.say("\nThese models are tagged, and cannot be approved. To replace them:")
            for name in sorted({model.partition("/")[0] for model in erasure.models}):
                remake = f"regrasp dataset create {name} {name} --without-erased"
                way = f"{remake} && regrasp train {name}"
                output.say(f"  {name}: {'the next regrasp run' if name in chosen.names() else way}")


def _show_trace(output: Output, found: "ModelTrace") -> None:
    episodes = found.episodes()
    splits = Counter(episodes["split"].to_pylist())
    output.facts(
        {
            "Model": found.model,
            "Release": found.release.pin,
            "Made from": found.release.manifest.recipe,
            "Digest": found.release.digest,
            "Code": described(found.registered.software, found.registered.code_version),
            "Own class": found.registered.source,
            "Its SHA-256": found.registered.source_sha256,
            "Seed": found.registered.seed,
            "Episodes": ", ".join(f"{count} {name}" for name, count in splits.items()),
        }
    )
    show_plugins(output, found.plugins)
    show_embeddings(output, found.embeddings)
    rows = []
    for row in episodes[:MOST_ROWS].to_pylist():
        start, sha256 = clock_time(row["start_ns"]), row["sha256"][:HASH_DIGITS]
        rows.append((row["id"], row["split"], row["log"], start, sha256))
    output.table("Episodes", ("episode", "split", "log", "start", "SHA-256"), rows)
    output.say(f"\n--json lists all {len(episodes)}, with their labels and corrections.", "dim")
    output.warn(list(map(str, found.erasures)))


def _listed(names: Collection[str]) -> str:
    return ", ".join(names) or "none"
