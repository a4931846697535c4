"""Validate suites with Great Expectations, and write its Data Docs. The import takes seconds."""

import html
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any

import great_expectations as gx
import jinja2
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.exceptions import GreatExpectationsError
from great_expectations.expectations import registry
from great_expectations.render.renderer import content_block
from great_expectations.render.view import DefaultJinjaComponentView

from regrasp.check.dataset import CheckedDataset
from regrasp.check.expectations import user_rule, user_table
from regrasp.check.extension import SUITES, Suite
from regrasp.check.suites import ExpectationOutcome, Outcomes, SuiteResult, SuiteRule
from regrasp.core.errors import ProfileError, UsageError, list_choices
from regrasp.engine.extensions import naming_errors
from regrasp.storage.stored import write_whole

NOT_ARGUMENTS = ("severity", "result_format", "catch_exceptions")
"""Settings that every Expectation has, and that say nothing of what it expects."""

UNABRIDGED = ("unexpected_list", "unexpected_index_list", "unexpected_index_query")


class Validator:
    """A context of Great Expectations that lives in memory and sends no analytics."""

    def __init__(self) -> None:
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(),
            analytics_enabled=False,
            progress_bars=ProgressBarsConfig(globally=False),
        )
        logging.getLogger("great_expectations").setLevel(logging.ERROR)
        self._context = gx.get_context(project_config=config, mode="ephemeral")
        asset = self._context.data_sources.add_pandas("regrasp").add_dataframe_asset("figures")
        self._batches = asset.add_batch_definition_whole_dataframe("run")

    def validate(self, suite: str, rules: Iterable[SuiteRule]) -> list[ExpectationOutcome]:
        """The outcome of each of a suite's rules that has rows to check.

        A Checkpoint takes one DataFrame, so the rules of each table form one ExpectationSuite.
        """
        by_table = groupby((rule for rule in rules if len(rule.table)), lambda rule: id(rule.table))
        outcomes = []
        for number, (_, of_table) in enumerate(by_table, start=1):
            name = suite if number == 1 else f"{suite}-{number}"
            outcomes += self._run_checkpoint(name, list(of_table))
        return outcomes

    def _run_checkpoint(self, name: str, rules: Sequence[SuiteRule]) -> list[ExpectationOutcome]:
        table, origin = rules[0].table, rules[0].origin
        if origin is None:  # Great Expectations hashes every column that it is given.
            table = table.select([rule.arguments["column"] for rule in rules])
        expectations = [_expectation(rule) for rule in rules]
        try:
            suite = self._context.suites.add(gx.ExpectationSuite(name, expectations))
            definition = gx.ValidationDefinition(name=name, data=self._batches, suite=suite)
            checkpoint = gx.Checkpoint(
                name=name,
                validation_definitions=[self._context.validation_definitions.add(definition)],
                result_format="COMPLETE",
            )
            [validated] = checkpoint.run({"dataframe": table.to_pandas()}).run_results.values()
        except GreatExpectationsError as error:
            raise _cannot_be_checked(rules[0], str(error)) from error
        results = {result.expectation_config.id: result for result in validated.results}
        in_order = (results[expectation.id] for expectation in suite.expectations)
        return list(map(_outcome, rules, in_order))


def team_rules(suite: Suite, dataset: CheckedDataset) -> Iterator[SuiteRule]:
    """A rule for each expectation of the ExpectationSuite that a team's function returns."""
    code = SUITES.extensions()[suite.name].code
    origin = f'{code.origin if code else "regrasp"}: suite "{suite.name}"'
    with naming_errors(code, f'building the suite "{suite.name}"', UsageError):
        built = suite.expectations() if callable(suite.expectations) else None
    if built is None or not isinstance(built, gx.ExpectationSuite):
        raise UsageError(
            f"{origin}: its function returned {type(built).__name__}. Return a gx.ExpectationSuite."
        )
    table = user_table(dataset, suite.table, suite.where, origin)
    for expectation in built.expectations:
        given = expectation.configuration.kwargs
        arguments = {key: given[key] for key in sorted(given) if key not in NOT_ARGUMENTS}
        yield user_rule(suite, origin, table, expectation.expectation_type, arguments, expectation)


def _expectation(rule: SuiteRule) -> Any:
    if rule.expectation is not None:
        return rule.expectation.copy(update={"id": None})  # It may belong to a stored suite.
    known = registry.list_registered_expectation_implementations()
    if rule.type not in known:
        choices = list_choices(rule.type, known)
        cause = f'Great Expectations has no "{rule.type}". It has: {choices}.'
        raise ProfileError(f"{rule.origin}: {cause}")
    try:
        return registry.get_expectation_impl(rule.type)(**rule.arguments)
    except ValueError as error:
        cause = " ".join(str(error).split())
        advice = "Correct its arguments."
        raise ProfileError(f"{rule.origin}: {rule.description}: {cause}. {advice}") from error


def _outcome(rule: SuiteRule, result: Any) -> ExpectationOutcome:
    """Great Expectations records an exception either for the expectation or for each metric."""
    for record in (result.exception_info, *result.exception_info.values()):
        if isinstance(record, dict) and record.get("raised_exception"):
            raise _cannot_be_checked(rule, record["exception_message"])
    failed = [] if result.success else result.result.get("unexpected_index_list") or []
    failed_rows = rule.table.take(failed).to_pylist() if failed else []
    return ExpectationOutcome(rule, bool(result.success), failed_rows, result)


def _cannot_be_checked(rule: SuiteRule, cause: str) -> ProfileError:
    return ProfileError(
        f"{rule.origin or 'regrasp.toml'}: {rule.description} cannot be checked: "
        f"{cause.rstrip('.')}. Correct its column or its arguments."
    )


def write_data_docs(
    folder: Path, suites: Sequence[SuiteResult], outcomes: Mapping[str, Outcomes]
) -> Path:
    """Write the Data Docs into a folder as one page that works offline, and return its path.

    Great Expectations' own site loads scripts, styles and a logo from eight hosts, shows no index
    without them, and writes unexpected values into the page unescaped. So its renderers draw the
    results, and the page around them is ours.
    """
    view = DefaultJinjaComponentView()
    drawn = [(suite, [_draw(found, view) for found in outcomes[suite.name]]) for suite in suites]
    source = files("regrasp.check").joinpath("data_docs.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True).render(suites=drawn, registered=SUITES)
    write_whole(index := folder / "index.html", page.encode())
    return index


def _draw(outcome: ExpectationOutcome, view: Any) -> tuple[str, str]:
    """The rule's description, and its result as a table in HTML."""
    found = {key: value for key, value in outcome.result.result.items() if key not in UNABRIDGED}
    config = outcome.result.expectation_config
    result = ExpectationValidationResult(outcome.passed, config, _escaped(found))
    table = content_block.ValidationResultsTableContentBlockRenderer.render([result])
    loops = {"section_loop": {"index": 1}, "content_block_loop": {"index": 1}}
    drawn = view.render({"content_block": table.to_json_dict(), **loops})
    return outcome.rule.description, str(drawn)


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped(item) for item in value]
    return html.escape(value) if isinstance(value, str) else value
