"""Great Expectations' Data Docs, as one page that works offline.

Its own site loads scripts, styles and a logo from eight hosts, shows no index without them, and
writes unexpected values into the page unescaped. So its renderers draw the results, and the page
around them is ours.
"""

import html
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from great_expectations.core import ExpectationValidationResult
from great_expectations.render.renderer.content_block import (
    ValidationResultsTableContentBlockRenderer,
)
from great_expectations.render.view import DefaultJinjaComponentView

from regrasp.check.extension import SUITES
from regrasp.check.suites import ExpectationOutcome, SuiteResult

UNABRIDGED = ("unexpected_list", "unexpected_index_list", "unexpected_index_query")


def write_data_docs(
    folder: Path,
    suites: Sequence[SuiteResult],
    outcomes: Mapping[str, Sequence[ExpectationOutcome]],
) -> Path:
    """Write `index.html` into a folder, and return its path."""
    view = DefaultJinjaComponentView()
    drawn = [
        (suite, [_draw(outcome, view) for outcome in outcomes[suite.name]]) for suite in suites
    ]
    source = files("regrasp.check").joinpath("data_docs.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(suites=drawn, registered=SUITES)
    folder.mkdir(parents=True, exist_ok=True)
    index = folder / "index.html"
    index.write_text(page, "utf-8")
    return index


def _draw(outcome: ExpectationOutcome, view: Any) -> tuple[str, str]:
    """The rule's description, and its result as a table in HTML."""
    found = {key: value for key, value in outcome.result.result.items() if key not in UNABRIDGED}
    result = ExpectationValidationResult(
        success=outcome.passed,
        expectation_config=outcome.result.expectation_config,
        result=_escaped(found),
    )
    table = ValidationResultsTableContentBlockRenderer.render([result])
    return outcome.rule.description, str(
        view.render(
            {
                "content_block": table.to_json_dict(),
                "section_loop": {"index": 1},
                "content_block_loop": {"index": 1},
            }
        )
    )


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return html.escape(value) if isinstance(value, str) else value
