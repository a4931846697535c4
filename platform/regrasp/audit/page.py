"""Write the facts as one page that needs no other file, and as JSON beside it."""

from pathlib import Path

from pydantic_core import to_json

from regrasp.audit.facts import AuditFacts
from regrasp.core.errors import UsageError
from regrasp.evaluation.summary import comparison_table, summary
from regrasp.report.page import render_page
from regrasp.storage import record
from regrasp.storage.copies import require_free
from regrasp.storage.home import Home
from regrasp.storage.stored import write_whole

MOST_ROWS = 500


def page_of(home: Home, model: str) -> Path:
    name, _, version = model.partition("/")
    return home.folder(name).reports / f"audit-{name}-{version}.html"


def write_audit(home: Home, facts: AuditFacts, out: Path | None) -> tuple[Path, Path]:
    """A copy outside the reports is noted in the record, since an erasure cannot reach it."""
    page = page_of(home, facts.model)
    if out:
        page = (out / page.name if out.is_dir() else out).resolve()
        if page.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{out}: name a folder that exists, or a file that ends in .html.")
        if page != page_of(home, facts.model).resolve():
            require_free(home, page, page.with_suffix(".json"))
    scores = summary(facts.evaluation) if facts.evaluation else []
    compared = comparison_table(facts.card) if facts.card else None
    html = render_page(
        "audit/templates/audit.html",
        facts=facts,
        scores=scores,
        compared=compared,
        most_rows=MOST_ROWS,
    )
    data = page.with_suffix(".json")
    write_whole(page, html.encode())
    write_whole(data, to_json(facts, indent=2, inf_nan_mode="null"))
    if out:
        erased = [erasure.log_id for erasure in facts.erasures]
        record.append(home, "export", facts.release, {"path": str(page), "erased": erased})
    return page, data
