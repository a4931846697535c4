"""The few calls that regrasp makes to a Label Studio server."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from itertools import count
from typing import Any

import requests

from regrasp.errors import RegraspError, UsageError

URL, KEY = "LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"
TIMEOUT_S = 60
PAGE_SIZE = 100
LONGEST_TITLE = 50
LONGEST_REASON = 300


@dataclass(frozen=True)
class Studio:
    url: str
    key: str

    @classmethod
    def from_environment(cls) -> "Studio | None":
        if not (url := os.environ.get(URL)):
            return None
        if not (key := os.environ.get(KEY)):
            raise UsageError(f"{URL} is set. Set {KEY} too, to the token of your account there.")
        return cls(url.rstrip("/"), key)

    def project(self, title: str, layout: str) -> int:
        """The project of this title, which is made if there is none."""
        title = title[-LONGEST_TITLE:]
        listed = self._call("GET", "projects/", params={"title": title})["results"]
        found = next((each for each in listed if each["title"] == title), None)
        settings = {"title": title, "label_config": layout, "model_version": "regrasp"}
        return int((found or self._call("POST", "projects/", json=settings))["id"])

    def add(self, project: int, task: dict[str, Any]) -> int:
        options = {"json": [task], "params": {"return_task_ids": "true"}}
        return int(self._call("POST", f"projects/{project}/import", **options)["task_ids"][0])

    def annotations(self, project: int) -> Iterator[tuple[int, str, dict[str, Any]]]:
        """Each task's number, with who annotated it and how. Nothing is fetched of its video."""
        people = {each["id"]: each["email"] for each in self._call("GET", "users/")}
        wanted = {"project": project, "page_size": PAGE_SIZE, "include": "id,total_annotations"}
        for page in count(1):
            tasks = (self._call("GET", "tasks/", params=wanted | {"page": page}) or {}).get(
                "tasks", []
            )
            for number in (task["id"] for task in tasks if task["total_annotations"]):
                for each in self._call("GET", f"tasks/{number}/annotations/") or ():
                    if not each["was_cancelled"]:
                        who = each["completed_by"]
                        yield number, people.get(who, f"user {who}"), each
            if len(tasks) < PAGE_SIZE:
                return

    def delete(self, task: int) -> None:
        self._call("DELETE", f"tasks/{task}/")

    @cached_property
    def _authorisation(self) -> str:
        """A personal access token, which has three parts, is exchanged for a brief one."""
        if self.key.count(".") != 2:
            return f"Token {self.key}"
        return (
            f"Bearer {self._send('POST', 'token/refresh/', json={'refresh': self.key})['access']}"
        )

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._send(method, path, headers={"Authorization": self._authorisation}, **options)

    def _send(self, method: str, path: str, **options: Any) -> Any:
        """What is no longer there gives None."""
        try:
            reply = requests.request(method, f"{self.url}/api/{path}", timeout=TIMEOUT_S, **options)
            if reply.status_code == HTTPStatus.NOT_FOUND and path.startswith("tasks/"):
                return None
            reply.raise_for_status()
            return reply.json() if reply.content else None
        except requests.RequestException as error:
            reason = error.response.text if error.response is not None else str(error)
            raise RegraspError(
                f"Label Studio at {self.url} failed: {reason[:LONGEST_REASON]}\n"
                f"Look at whether it runs, and at {URL} and {KEY}."
            ) from None
