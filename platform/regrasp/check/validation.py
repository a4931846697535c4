"""Run rules through Great Expectations."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import great_expectations as gx
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)
from great_expectations.expectations.registry import (
    get_expectation_impl,
    list_registered_expectation_implementations,
)

from regrasp.check.rules import Row, SuiteRule
from regrasp.core.errors import ProfileError, list_choices


@dataclass(frozen=True)
class ExpectationOutcome:
    """How a rule fared. A rule about a table as a whole can fail without any row failing."""

    rule: SuiteRule
    passed: bool
    failed_rows: list[Row]
    result: Any
    """Great Expectations' own record, from which Data Docs are drawn."""


class Validator:
    """A context of Great Expectations that lives in memory and reports to nobody."""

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

    def validate(self, rules: Iterable[SuiteRule]) -> list[ExpectationOutcome]:
        """The outcome of each rule that has rows to check."""
        return [self._validate(rule) for rule in rules if len(rule.table)]

    def _validate(self, rule: SuiteRule) -> ExpectationOutcome:
        batch = self._batches.get_batch({"dataframe": rule.table.to_pandas()})
        result = batch.validate(_expectation(rule), result_format="COMPLETE")
        problems = [each for each in result.exception_info.values() if isinstance(each, dict)]
        if problems:
            raise ProfileError(
                f"regrasp.toml: checks.expect: {rule.description} cannot be checked: "
                f"{problems[0]['exception_message']}. Correct its column or its arguments."
            )
        failed = [] if result.success else result.result.get("unexpected_index_list") or []
        failed_rows = rule.table.take(failed).to_pylist() if failed else []
        return ExpectationOutcome(rule, bool(result.success), failed_rows, result)


def _expectation(rule: SuiteRule) -> Any:
    known = list_registered_expectation_implementations()
    if rule.type not in known:
        raise ProfileError(
            f'regrasp.toml: checks.expect: Great Expectations has no "{rule.type}". '
            f"It has: {list_choices(rule.type, known)}."
        )
    try:
        return get_expectation_impl(rule.type)(**rule.arguments)
    except ValueError as error:
        cause = " ".join(str(error).split())
        raise ProfileError(
            f"regrasp.toml: checks.expect: {rule.description}: {cause}. Correct its arguments."
        ) from error
