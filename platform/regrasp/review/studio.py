"""The few calls that regrasp makes to a Label Studio server, through Label Studio's SDK."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, TypeAdapter

from regrasp.core.errors import RegraspError, UsageError

if TYPE_CHECKING:
    from label_studio_sdk import LabelStudio

URL, KEY = "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"
META = "regrasp"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
TIMEOUT_S = 60
PAGE_SIZE, HEAD_SIZE = 25, 10
"""The server loads each listed task with its video, and a page must fit well within a poll."""
LONGEST_TITLE = 50
LONGEST_REASON = 300

Answer = TypeVar("Answer")
Listing = TypeVar("Listing", bound=BaseModel)


class Account(BaseModel):
    id: int
    email: str


class Annotation(BaseModel):
    id: int
    completed_by: int | None
    updated_by: int | None = None
    was_cancelled: bool
    created_at: datetime
    updated_at: datetime
    result: list[dict[str, Any]] | None


class ListedTask(BaseModel):
    """A task as a server lists it, without its video and signals."""

    id: int
    project: int
    meta: dict[str, Any] | None
    created_at: datetime
    updated_at: datetime
    annotations: list[Annotation]

    @property
    def sent_key(self) -> str | None:
        return (self.meta or {}).get(META)

    @property
    def key(self) -> str:
        """Unlike its number, no other task has this after the database is reset or restored."""
        return self.sent_key or str(self.created_at.timestamp())


class Change(BaseModel):
    id: int
    updated_at: datetime


class Head(BaseModel):
    """A project's counts and the tasks that changed last. It moves when anything changes."""

    total: int
    total_annotations: int
    tasks: list[Change]

    @property
    def newest(self) -> datetime | None:
        return self.tasks[0].updated_at if self.tasks else None


class _Page(BaseModel):
    total: int
    tasks: list[ListedTask]


@dataclass(frozen=True)
class Studio:
    url: str
    key: str = field(repr=False)
    timeout_s: float = TIMEOUT_S

    @classmethod
    def from_environment(cls, url: str | None = None, key: str | None = None) -> "Studio | None":
        """What is not given is read from the environment."""
        if not (url := url or os.environ.get(URL)):
            return None
        if not (key := key or os.environ.get(KEY)):
            raise UsageError(f"{URL} is set. Set {KEY} too, to the token of your account there.")
        return cls(url.rstrip("/"), key)

    def is_at(self, url: str) -> bool:
        """Whether an address is this server's, by any name of the loopback interface."""
        return _address(url) == _address(self.url)

    def accounts(self) -> dict[int, str]:
        """Each user's email address. A server that is no Label Studio is refused here."""
        at_least_one = TypeAdapter[list[Account]](Annotated[list[Account], Field(min_length=1)])
        validate = partial(at_least_one.validate_python, from_attributes=True)
        listed = self._call(lambda sdk: validate(sdk.users.list()))
        return {account.id: account.email for account in listed}

    def project(self, title: str, layout: str) -> int:
        """The project of this title, which is made if there is none."""
        title = title[-LONGEST_TITLE:]

        def find_or_create(sdk: "LabelStudio") -> Any:
            similar: Iterable[Any] = sdk.projects.list(title=title)
            found = next((project for project in similar if project.title == title), None)
            return found or sdk.projects.create(
                title=title, label_config=layout, model_version="regrasp"
            )

        return int(self._call(find_or_create).id)

    def title(self, project: int) -> str:
        return str(self._call(lambda sdk: sdk.projects.get(project)).title)

    def add(self, project: int, task: dict[str, Any], key: str) -> None:
        keyed: Any = task | {"meta": {META: key}}
        self._call(lambda sdk: sdk.projects.import_tasks(project, request=[keyed]))

    def head(self, project: int) -> Head:
        """A project that is no longer there has no tasks."""
        query = {"ordering": ["-tasks:updated_at"]}
        options = {"include": ",".join(Change.model_fields), "page_size": HEAD_SIZE}
        gone = Head(total=0, total_annotations=0, tasks=[])
        return self._list(Head, project, query, options, gone)

    def tasks(
        self, project: int, after: int, since: datetime | None
    ) -> tuple[list[ListedTask], bool]:
        """A page of those with a higher number that changed since, and whether it is the last."""
        conditions = [_greater("id", "Number", after)]
        if since:
            moment = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
            conditions.append(_greater("updated_at", "Datetime", moment))
        query = {"filters": {"conjunction": "and", "items": conditions}, "ordering": ["tasks:id"]}
        # The server applies this one list to tasks and to their annotations.
        fields = ",".join(ListedTask.model_fields | Annotation.model_fields)
        options = {"include": fields, "page_size": PAGE_SIZE}
        page = self._list(_Page, project, query, options, _Page(total=0, tasks=[]))
        return page.tasks, not 0 < len(page.tasks) < page.total

    def data(self, task: int) -> dict[str, Any]:
        return self._call(lambda sdk: dict(sdk.tasks.get(str(task)).data or {}), if_gone={})

    def delete(self, task: int) -> None:
        self._call(lambda sdk: sdk.tasks.delete(str(task)))

    @cached_property
    def _sdk(self) -> "LabelStudio":
        from label_studio_sdk import LabelStudio

        return LabelStudio(base_url=self.url, api_key=self.key, timeout=self.timeout_s)  # type: ignore[no-untyped-call]

    def _list(
        self,
        kind: type[Listing],
        project: int,
        query: Mapping[str, object],
        options: Mapping[str, Any],
        if_gone: Listing,
    ) -> Listing:
        """The first page of a query."""

        def ask(sdk: "LabelStudio") -> Listing:
            pages: Any = sdk.tasks.list(project=project, query=json.dumps(query), **options)
            return kind.model_validate(pages.response, from_attributes=True)

        return self._call(ask, if_gone)

    def _call(
        self, request: Callable[["LabelStudio"], Answer], if_gone: Answer | None = None
    ) -> Answer:
        import httpx
        from label_studio_sdk.core.api_error import ApiError

        try:
            try:
                return request(self._sdk)
            except ApiError as error:
                if error.status_code != HTTPStatus.UNAUTHORIZED:
                    raise
                # The SDK renews an access token by our clock, and the server's may be ahead.
                self._sdk.get_auth_headers(refresh=True)
                return request(self._sdk)
        except ApiError as error:
            if error.status_code == HTTPStatus.NOT_FOUND and if_gone is not None:
                return if_gone
            reason = f"status {error.status_code}, {error.body}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = str(error) or type(error).__name__
        except ValueError:
            reason = "it does not answer as Label Studio does."
        raise RegraspError(
            f"Label Studio at {self.url} failed: {reason[:LONGEST_REASON]}\n"
            f"Look at whether it runs, and at {URL} and {KEY}."
        )


def _greater(column: str, kind: str, value: object) -> dict[str, object]:
    return {"filter": f"filter:tasks:{column}", "operator": "greater", "type": kind, "value": value}


def _address(url: str) -> tuple[str | None, int | None, str]:
    parts = urlsplit(url)
    return LOOPBACK[0] if parts.hostname in LOOPBACK else parts.hostname, parts.port, parts.path
