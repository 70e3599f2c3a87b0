"""`daypack margins` and `daypack diff`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import IO, TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from daypack.cli.commands.packet import option_flags, pop_options
from daypack.cli.existing_log import open_existing
from daypack.cli.output.progress import stages
from daypack.cli.output.reports import echo_json, json_flag
from daypack.cli.settings import command, load_named_spec, stacked
from daypack.projections.errors import BadEvents

if TYPE_CHECKING:
    from daypack.pack import Daypack

_sample = click.option("--sample", type=click.IntRange(1), metavar="N", help="Only N users, the same ones each time.")
_inputs = click.option(
    "--inputs",
    type=click.File("rb"),
    help='Real requests\' inputs, each as {"citations": [...]}: one, or JSON Lines that are dealt to users in turn.',
)
_survey_flags = stacked(_sample, _inputs, option_flags("margins_command"), json_flag)


def _caps(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, list[int]]:
    caps: dict[str, list[int]] = {}
    for text in given:
        name, _equals, counts = text.partition("=")
        try:
            caps.setdefault(name.strip(), []).extend(map(int, counts.split(",")))
        except ValueError:
            raise click.BadParameter(f"must be a section and its caps, such as open_gaps=4,6,8, got {text!r}") from None
    return caps


@command()
@click.option(
    "--try",
    "caps",
    multiple=True,
    callback=_caps,
    metavar="SECTION=N,N",
    help="Compare other caps, as open_gaps=4,6,8 or open_gaps.readings=1,2. Repeat it for every combination.",
)
@_survey_flags
def margins(caps: dict[str, list[int]], as_json: bool, **given: Any) -> None:
    """Measure how near users' packets come to the budget."""
    from daypack.cli.output.charts import show_margins

    with _survey(given) as (pack, options):
        declared, *tried = pack.margins(caps, **options)
    if as_json:
        echo_json(asdict(declared) | {"tried": list(map(asdict, tried))})
    else:
        show_margins(declared, tried)


@command(required=False)
@click.argument("specs", nargs=-1, metavar="[OLD] [NEW]")
@click.option("--new", metavar="SPEC", help="The spec to compare with --spec.")
@_survey_flags
def diff(specs: tuple[str, ...], new: str | None, as_json: bool, **given: Any) -> None:
    """Compare users' packets under two specs.

    Give OLD NEW, or --spec OLD --new NEW.
    """
    from daypack.cli.output.charts import show_difference

    names = [*specs, *([new] if new else [])]
    is_flag = click.get_current_context().get_parameter_source("spec") is ParameterSource.COMMANDLINE
    if given["spec"] and (is_flag or len(names) < 2):
        names.insert(0, given["spec"])
    if len(names) != 2:
        raise click.UsageError(f"Give two specs, as OLD NEW or as --spec OLD --new NEW. Got {len(names)}.")
    with _survey(given | {"spec": names[0]}) as (pack, options):
        difference = pack.diff(load_named_spec(names[1], apart=True), **options)
    if as_json:
        echo_json(asdict(difference))
    else:
        show_difference(difference)


@contextmanager
def _survey(given: dict[str, Any]) -> Iterator[tuple["Daypack", dict[str, Any]]]:
    file = given.pop("inputs")
    options = pop_options(given, "margins_command")
    options |= {"sample": given.pop("sample"), "requests": file and _read_requests(file)}
    with open_existing(given) as pack, stages("Reading the log", "Measuring") as (reading, measuring):
        yield pack, options | {"reading": reading, "measuring": measuring}


def _read_requests(file: IO[bytes]) -> list[Any]:
    from daypack.projections.ingest.json_stream import json_records

    requests: list[Any] = []
    try:
        for _, raw in json_records(file):
            if isinstance(raw, BadEvents):
                raise raw
            requests.append(json.loads(raw))
    except (BadEvents, ValueError, RecursionError) as error:
        raise click.BadParameter(f"request {len(requests) + 1}: {error}", param_hint="--inputs") from None
    if not requests:
        raise click.BadParameter("the file holds no requests", param_hint="--inputs")
    return requests
