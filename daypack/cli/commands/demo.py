"""`daypack demo`."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from daypack.cli.output.progress import wait_for_views
from daypack.cli.settings import command, open_pack

if TYPE_CHECKING:
    from daypack.pack import Daypack


@command(default="study")
def demo(**settings: Any) -> None:
    """Show a generated user's packet at shrinking budgets.

    Nothing is kept unless you give --data. On Kafka, the namespace is daypack-demo unless you give one.
    """
    from daypack.cli.output.fitting import show_fitting
    from daypack.spec_loader import BUNDLED

    if settings["spec"] not in BUNDLED:
        raise click.UsageError(f"The demo has users for these specs only: {', '.join(BUNDLED)}.")
    generated = import_module(f"daypack.demos.{settings['spec']}")
    source_of = click.get_current_context().get_parameter_source
    with ExitStack() as stack:
        if source_of("data") is ParameterSource.DEFAULT:
            settings["data"] = Path(stack.enter_context(TemporaryDirectory()))
        if settings["kafka"] and source_of("namespace") is ParameterSource.DEFAULT:
            settings["namespace"] = "daypack-demo"
        pack = stack.enter_context(open_pack(settings))
        published = pack.publish(generated.events(datetime.now(UTC)))
        if settings["kafka"]:
            stack.enter_context(_worker(pack, settings["spec"]))
        wait_for_views(pack, published.position)
        click.echo(f"Published {published.accepted:,} generated events to the spec '{pack.spec.name}'.\n")
        show_fitting(pack, generated.USER, generated.inputs())


@contextmanager
def _worker(pack: "Daypack", spec: str) -> Iterator[None]:
    settings = pack.settings
    click.echo("Starting a worker.")
    logging.getLogger("daypack").setLevel(logging.ERROR)  # Hides the warning that no worker runs yet.
    flags = [f"--spec={spec}", f"--data={settings.data}", f"--kafka={settings.kafka}"]
    arguments = [sys.executable, "-m", "daypack", "worker", *flags, f"--namespace={settings.namespace}"]
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()
