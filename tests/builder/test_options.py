import inspect
import subprocess
import sys
from typing import get_args

from daypack import Daypack
from daypack.builder.fitting import declared_options
from daypack.builder.fitting.declared_options import Use, options_for
from daypack.builder.fitting.options import Options, PacketOptions, PageOptions
from daypack.builder.packets.receipts import receipt_in
from tests.support.deployment import ENVIRONMENT
from tests.support.events import gaps

NEW_FIELD = '    tone_of_voice: str = _option("plain", "How it should sound.")\n'
WITH_A_NEW_OPTION = """
import sys
from daypack.builder.fitting import declared_options
exec(sys.stdin.read(), vars(declared_options))

from daypack import Daypack
from daypack.builder.http.openapi import option_parameters
from daypack.builder.mcp.tools import Tools
from daypack.builder.packets.receipts import receipt_in
from daypack.cli import main

with Daypack("study", data=sys.argv[1]) as pack:
    packet = pack.packet("ada", tone_of_voice="warm")
    assert receipt_in(packet.receipt).options()["tone_of_voice"] == "warm"
    assert pack.packet("ada", receipt=packet.receipt).body == packet.body
    assert all("tone_of_voice" in tool.input_schema["properties"] for tool in Tools(pack, [], "")._reading_tools())
    assert all("tone_of_voice" in option_parameters(pack.spec, use) for use in ("query", "page", "margins_route"))
for command in (["packet", "ada"], ["explain", "ada"], ["margins"]):
    main([*command, "--spec=study", "--data", sys.argv[1], "--tone-of-voice=warm"], standalone_mode=False)
"""


def test_editors_see_every_option():
    assert PacketOptions.__annotations__.keys() == Options.model_fields.keys()
    assert PageOptions.__annotations__.keys() == {*options_for("page"), "offset"}


def test_options_are_kept_only_from_places_that_exist():
    assert {use for option in options_for("packet").values() for use in option.not_in} <= set(get_args(Use))


def test_two_requests_share_no_default():
    assert Options().inputs is not Options().inputs


def test_one_new_field_gives_an_option_to_every_interface(tmp_path):
    with Daypack("study", data=tmp_path) as pack:
        pack.publish(gaps("ada", 2))
    source = inspect.getsource(declared_options).replace("    budget: ", NEW_FIELD + "    budget: ")
    command = [sys.executable, "-c", WITH_A_NEW_OPTION, tmp_path]
    done = subprocess.run(command, input=source, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_a_receipt_without_other_options_has_the_released_fields_alone():
    released = "ngGjbG9npHNwZWPEBHVzZXIH1v9pVbkAzQOEpWNoYXJzwACnZGVmYXVsdIDEAAU"
    assert receipt_in(released).options()["budget"] == 900
    assert str(receipt_in(released)) == released
