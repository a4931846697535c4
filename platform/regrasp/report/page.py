"""Render a page that extends `report/templates/base.html`."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from pydantic_core import to_json

from regrasp.align.grouping import day_of
from regrasp.core.units import SECONDS_PER_HOUR, counted
from regrasp.deidentify.shares import percent

TIMELINE_SCRIPT = "report/templates/timeline.js"


def render_page(
    template: str, scripts: Sequence[str] = (), package: str = "regrasp", **context: object
) -> str:
    """A whole page. Scripts are named by their path below `regrasp`, the template below `package`.

    Every value is escaped. The page may load nothing, and run no script but those named here.
    """
    sources = [files("regrasp").joinpath(script).read_text("utf-8") for script in scripts]
    digests = [base64.b64encode(hashlib.sha256(source.encode()).digest()) for source in sources]
    page = _environment(package).get_template(template)
    hashes = [digest.decode() for digest in digests]
    return page.render(scripts=sources, script_hashes=hashes, **context)


@cache
def _environment(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name, ".") for name in (package, "regrasp")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        thousands="{:,}".format,
        counted=counted,
        duration=_duration,
        day=day_of,
        json=_json,
        percent=percent,
    )
    return environment


def _duration(seconds: float) -> str:
    for unit, length_s in ("h", SECONDS_PER_HOUR), ("min", 60):
        if seconds >= length_s:
            return f"{seconds / length_s:,.1f} {unit}"
    return f"{seconds:.3g} s"


def _json(value: object) -> Markup:
    """Records as JSON that cannot end its `script` element. NaN and infinity become null."""
    return htmlsafe_json_dumps(value, lambda data: to_json(data, inf_nan_mode="null").decode())
