"""The public interface as it is. `python -m tests.promises.surface` adds it to public.txt."""

import inspect
import re
from pathlib import Path

from typer.main import get_command

import regrasp
from regrasp.models.model import Model
from regrasp.profile.schema import Profile
from regrasp_jobs.cli.commands import app
from regrasp_node.cli import parser
from regrasp_runtime.runtime import Runtime
from regrasp_sim import toolkit

DECLARED = Path(__file__).with_name("public.txt")
ALSO_PUBLIC = {"Model.predict": Model.predict, "Runtime": Runtime} | {
    f"toolkit.{name}": getattr(toolkit, name) for name in toolkit.__all__
}
TOOLKITS_INNER = ("apply", "attach", "model_config", "published", "reset", "step")


def declared():
    return set(DECLARED.read_text().splitlines())


def surface():
    names = {name: getattr(regrasp, name) for name in regrasp.__all__} | ALSO_PUBLIC
    schema = Profile.model_json_schema()
    return {
        *commands(get_command(app), "regrasp"),
        *(f"regrasp-robot {name}" for name in re.findall(r"\[(--[\w-]+)", parser().format_usage())),
        *(line for name, thing in names.items() for line in python(thing, name)),
        *(
            f"profile {name}.{key}"
            for name, part in {"": schema, **schema["$defs"]}.items()
            for key in part.get("properties", ())
        ),
    }


def commands(command, path):
    yield path
    for place, parameter in enumerate(command.params):
        for spelling in parameter.opts:
            yield f"{path} {spelling if spelling.startswith('-') else f'argument {place + 1}'}"
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{path} {name}")


def python(thing, path):
    yield f"python {path}"
    if thing in (toolkit.faults, toolkit.sensors):
        for name, value in vars(thing).items():
            if inspect.isclass(value) and value.__module__ == thing.__name__:
                yield from python(value, f"{path}.{name}")
    if inspect.isclass(thing):
        inner = TOOLKITS_INNER if path.startswith("toolkit.") else ()
        for name in (name for name in vars(thing) if name[0] != "_" and name not in inner):
            yield from python(getattr(thing, name), f"{path}.{name}")
    if (
        inspect.isfunction(thing)
        or inspect.ismethod(thing)
        or thing in (regrasp.Label, regrasp.Transforms)
        or (inspect.isclass(thing) and thing.__module__.startswith(toolkit.__name__))
    ):
        names = (name for name in inspect.signature(thing).parameters if name != "self")
        yield from (f"python {path} argument {place} {name}" for place, name in enumerate(names, 1))


if __name__ == "__main__":
    DECLARED.touch()
    DECLARED.write_text("".join(f"{line}\n" for line in sorted(declared() | surface())))
