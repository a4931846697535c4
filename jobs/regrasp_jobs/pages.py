"""Serve the reports and release manifests that assets link to, and nothing else of the home."""

import os
import re

from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from regrasp.storage.home import Home
from regrasp_assets.links import HOST

SERVED = re.compile(r"[^/]+/(reports/.+|releases/\d+\.json)")


class _Pages(StaticFiles):
    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        return super().lookup_path(path) if SERVED.fullmatch(path) else ("", None)


def create_app() -> ASGIApp:
    folder = Home.at().path / "profiles"
    folder.mkdir(parents=True, exist_ok=True)
    app = Starlette(routes=[Mount("/", _Pages(directory=folder))])
    return TrustedHostMiddleware(app, allowed_hosts=[HOST, "localhost"])
