"""The settings that every subcommand takes, as flags and as DAYPACK_* variables."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from daypack.settings import RANGES, Settings

if TYPE_CHECKING:
    from daypack.pack import Daypack
    from daypack.projections.spec.spec import Spec

CommandFunction = TypeVar("CommandFunction", bound=Callable[..., Any])


class WithSettings(click.Command):
    """Its help lists the settings apart, so that its own few flags stand out."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, are_settings in (("Options", False), ("Settings", True)):
            options = [each for each in self.get_params(ctx) if bool(each.envvar) == are_settings]
            with formatter.section(title):
                formatter.write_dl([record for each in options if (record := each.get_help_record(ctx))])


def setting(flag: str, *names: str, **options: Any) -> Callable[[CommandFunction], CommandFunction]:
    variable = "DAYPACK_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **options)


def with_settings(default_spec: str | None = None) -> Callable[[CommandFunction], CommandFunction]:
    options = [
        setting(
            "--spec",
            metavar="SPEC",
            help="Your file.py or package.module, or a bundled spec: study or coach.",
            **({"default": default_spec} if default_spec else {"required": True}),
        ),
        setting(
            "--data",
            type=click.Path(file_okay=False, path_type=Path),
            default=Settings.data,
            help="The folder for the log and the views.",
        ),
        setting("--kafka", metavar="HOST:PORT", help="Use Kafka. Without it, Daypack runs embedded."),
        setting("--namespace", default=Settings.namespace, help="The prefix of topics, and a folder in --data."),
        setting(
            "--partitions",
            type=click.IntRange(*RANGES["partitions"]),
            default=Settings.partitions,
            help="For a new Kafka log.",
        ),
        setting(
            "--wait-s",
            type=click.FloatRange(*RANGES["wait_s"]),
            default=Settings.wait_s,
            help="How long a read waits for views.",
        ),
        setting(
            "--tokenizers",
            metavar="NAMES",
            callback=lambda _, __, names: tuple(name.strip() for name in (names or "").split(",") if name.strip()),
            help="More tokenizers that requests may pick, between commas: a name, or name=tokenizer.json.",
        ),
        setting(
            "--erase-within-s",
            type=click.IntRange(*RANGES["erase_within_s"]),
            default=Settings.erase_within_s,
            help="For new Kafka topics: how soon the broker must remove erased records from its disk.",
        ),
        setting(
            "--session-timeout-s",
            type=click.FloatRange(*RANGES["session_timeout_s"]),
            default=Settings.session_timeout_s,
            help="How long a stopped worker's partitions wait for it to come back.",
        ),
        setting("--kafka-tls", type=bool, help="Use TLS. On by default if a certificate or a username is given."),
        setting("--kafka-ca-file", metavar="FILE", help="The authority that signed the brokers' certificates."),
        setting("--kafka-cert-file", metavar="FILE", help="This client's certificate, for mutual TLS."),
        setting("--kafka-key-file", metavar="FILE", help="That certificate's key."),
        setting("--kafka-username", help="For SASL."),
        setting("--kafka-password", help="For SASL. Prefer the variable: other users can see flags."),
        setting("--kafka-mechanism", default=Settings.kafka_mechanism, help="Or SCRAM-SHA-256, or PLAIN."),
    ]

    def decorate(command: CommandFunction) -> CommandFunction:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def spec_named(name: str, *, apart: bool = False) -> "Spec":
    """What a spec prints as it loads is no part of a packet, of a JSON report or of MCP's stream."""
    from daypack.spec_loader import load_apart, load_spec

    with redirect_stdout(sys.stderr):
        return load_apart(name) if apart else load_spec(name)


def opened(settings: dict[str, Any], log_level: int = logging.WARNING) -> "Daypack":
    from daypack.pack import Daypack

    prepare(log_level)
    others = settings.copy()
    return Daypack(spec_named(others.pop("spec")), **others)


def prepare(log_level: int, *, is_service: bool = False) -> None:
    """Sets up what belongs to the process, and so is not the library's to touch."""
    if is_service:
        from daypack.cli.output.service_logs import start_service_logs

        start_service_logs()
    elif log_level < logging.WARNING:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    elif logging.lastResort:  # It follows `sys.stderr`, so its lines go above a progress bar and not through it.
        logging.lastResort.setFormatter(logging.Formatter("Warning: %(message)s"))
    logging.getLogger("daypack").setLevel(log_level)
    # Daypack reports their failures itself, once. Faust's services log under the module of their class.
    for library in ("aiokafka", "faust", "mode", "daypack.streams.kafka.client.patches"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    # A batch makes many objects and no cycles, so frequent collections would only slow the fold.
    gc.set_threshold(200_000, 20, 20)
