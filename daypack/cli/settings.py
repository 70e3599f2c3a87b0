"""The settings that every subcommand takes, as flags and as DAYPACK_* variables."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import Field, fields
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from daypack.settings import Settings

if TYPE_CHECKING:
    from daypack.pack import Daypack
    from daypack.projections.spec.spec import Spec

Decorator = Callable[[Any], Any]


class _WithSettings(click.Command):
    """A command whose help lists the settings separately, so that its own few flags stand out."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, are_settings in (("Options", False), ("Settings", True)):
            options = [each for each in self.get_params(ctx) if bool(each.envvar) == are_settings]
            with formatter.section(title):
                formatter.write_dl([record for each in options if (record := each.get_help_record(ctx))])


def stacked(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda decorated, each: each(decorated), reversed(decorators), function)


def setting(flag: str, *names: str, **options: Any) -> Decorator:
    variable = "DAYPACK_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **options)


def _flag_for(field: Field[Any]) -> Decorator:
    declared = field.metadata
    options = {"help": declared["help"], "metavar": declared["metavar"], "default": field.default}
    if declared["between"]:
        options["type"] = (click.IntRange if field.type is int else click.FloatRange)(*declared["between"])
    elif declared["metavar"] == "DIRECTORY":
        options["type"] = click.Path(file_okay=False, path_type=Path)
    elif field.type == bool | None:
        options["type"] = bool
    elif field.type == tuple[str, ...]:
        options |= {"default": None, "callback": _split_at_commas}
    return setting("--" + field.name.replace("_", "-"), **options)


def _split_at_commas(_: click.Context, __: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (text or "").split(",") if name.strip())


def command(**spec_flag: Any) -> Callable[[Callable[..., Any]], click.Command]:
    """Declares a subcommand with a flag for each setting. `spec_flag` is click's options for --spec, else required."""
    text = "Your file.py or package.module, or a bundled spec: study or coach."
    flags = [setting("--spec", metavar="SPEC", help=text, **(spec_flag or {"required": True}))]
    flags += map(_flag_for, fields(Settings))
    # Click adds each flag to the end of a finished command's list, so the first in the help is applied first.
    return stacked(*reversed(flags), click.command(cls=_WithSettings))


def load_named_spec(name: str, *, apart: bool = False) -> "Spec":
    """Loads a spec. What the spec prints goes to standard error, to keep it out of packets, JSON and MCP's stream."""
    from daypack.spec_loader import load_apart, load_spec

    with redirect_stdout(sys.stderr):
        return load_apart(name) if apart else load_spec(name)


def prepare(given: dict[str, Any], log_level: int = logging.WARNING) -> tuple["Spec", Settings]:
    """Sets up logging and garbage collection, and returns the loaded spec and the `Settings` from a command's flags."""
    configure_process(log_level)
    others = given.copy()
    return load_named_spec(others.pop("spec")), Settings(**others)


def open_pack(given: dict[str, Any], log_level: int = logging.WARNING) -> "Daypack":
    from daypack.pack import Daypack

    spec, settings = prepare(given, log_level)
    return Daypack(spec, **vars(settings))


def configure_process(log_level: int, *, is_service: bool = False) -> None:
    """Sets up logging and garbage collection. They are global, so the CLI does this and the library does not."""
    if is_service:
        from daypack.cli.output.service_logs import start_service_logs

        start_service_logs()
    elif log_level < logging.WARNING:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    elif logging.lastResort:  # This handler follows `sys.stderr`, so its lines appear above a progress bar.
        logging.lastResort.setFormatter(logging.Formatter("Warning: %(message)s"))
    logging.getLogger("daypack").setLevel(log_level)
    # Silences these libraries, as Daypack reports their failures itself. Faust's services log under their own module.
    for library in ("aiokafka", "faust", "mode", "daypack.streams.kafka.client.patches"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    # A batch makes many objects and no cycles, so frequent collections would only slow the fold.
    gc.set_threshold(200_000, 20, 20)
