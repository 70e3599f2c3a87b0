import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest

from daypack.builder.http.schemas import schemas
from daypack.spec_loader import load_spec
from tests.support.deployment import ENVIRONMENT
from tests.support.events import answer, event, gaps

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
    "ignored_auth",
]


def validator(spec, name):
    document = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas(load_spec(spec))}}
    return jsonschema_rs.validator_for(document)


@pytest.mark.parametrize("name", ["study", "coach", str(Path(__file__).parents[3] / "examples/support.py")])
def test_every_event_type_of_a_spec_has_a_schema(name):
    spec = load_spec(name)
    named = schemas(spec)
    listed = [named[each["$ref"].rpartition("/")[2]] for each in named["Event"]["oneOf"]]
    assert [each["properties"]["type"].get("const") for each in listed] == [*spec.handlers, None]
    assert validator(name, "Event").is_valid(event("ada", "not.handled"))


def test_the_schema_tells_good_events_and_inputs_from_bad():
    events, options = validator("study", "Events"), validator("study", "PacketOptions")
    assert events.is_valid([answer("ada"), *gaps("ada", 1), event("ada", "gap.closed", gap_id="g1")])
    assert not events.is_valid(answer("ada", score=2))
    assert not events.is_valid(event("ada", "gap.opened", gap_id="g1"))
    assert options.is_valid({"budget": 900, "inputs": {"citations": [{"title": "A", "excerpt": "B"}]}})
    assert not options.is_valid({"inputs": {"citations": [{"title": "A"}]}})
    assert validator("coach", "Event").is_valid(event("ada", "food.logged", id="f1", name="Oats"))


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_breach(embedded, tmp_path, vocabularies):
    http = embedded.builder(admin_token="secret").wait_until_ready().http
    command = [Path(sys.executable).with_name("schemathesis"), "run", str(http.base_url.join("/openapi.json"))]
    command += ["--checks", ",".join(CHECKS), "--header", "Authorization: Bearer secret", "--seed", "1"]
    command += ["--phases", "coverage,fuzzing", "--max-examples", "25", "--suppress-health-check", "all"]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    served = http.get("/metrics", headers={"authorization": "Bearer secret"}).text
    for route, status in {"get_packet": 200, "build_packet": 200, "publish_events": 202, "erase_user": 200}.items():
        assert f'route={json.dumps(route)},status="{status}"' in served


def test_every_schema_that_the_document_refers_to_is_in_it(embedded):
    document = embedded.builder().wait_until_ready().http.get("/openapi.json")
    named = set(re.findall(r'"#/components/schemas/(\w+)', document.text))
    assert {"Packet", "Users"} <= named <= document.json()["components"]["schemas"].keys()
