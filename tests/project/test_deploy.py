"""There is no container engine here. Each file meets its own tool, and its commands run as plain processes."""

import json
import re
import secrets
import shutil
import sys
import zipfile
from contextlib import ExitStack

import pytest
import yaml

from tests.support.broker import VERSION, Broker
from tests.support.containers import DEPLOY, ROOT, Container, instructions, is_installed, output_of, replaced, run
from tests.support.events import answer, gaps
from tests.support.requirements import unavailable
from tests.support.waiting import free_port, wait_until

SCOPES = ("PUBLISH", "READ", "ADMIN")
TOKENS = {f"DAYPACK_{scope}_TOKEN": secrets.token_urlsafe() for scope in SCOPES}
COMPOSE_TOKENS = TOKENS | {"PROMETHEUS_TOKEN": secrets.token_urlsafe()}
COMPOSE = ["docker-compose", "--env-file=/dev/null", f"--file={DEPLOY / 'compose.yaml'}", "config", "--format=json"]
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"][0]["rules"]


def need(*programs):
    if missing := [program for program in programs if not is_installed(program)]:
        unavailable(f"this machine lacks {' and '.join(missing)}, which .ci/tools installs")


@pytest.fixture(scope="module")
def services():
    need("docker-compose")
    return json.loads(output_of(*COMPOSE, env=COMPOSE_TOKENS))["services"]


@pytest.fixture(scope="module")
def manifests():
    need("kubectl")
    return list(yaml.safe_load_all(output_of("kubectl", "kustomize", DEPLOY / "kubernetes")))


def of_kind(manifests, *kinds):
    return [one for kind in kinds for one in manifests if one["kind"] == kind]


def bearer(scope):
    return {"authorization": f"Bearer {TOKENS[f'DAYPACK_{scope}_TOKEN']}"}


def publish_and_read(writer, reader, users):
    """Returns once all the events are in the views."""
    events = [one for user in users for one in (*gaps(user, 2), answer(user))]
    assert writer.http.post("/v1/events", json=events).status_code == 401
    published = writer.http.post("/v1/events", json=events, headers=bearer("PUBLISH"))
    assert published.status_code == 202, published.text

    def packet():
        after = {"after": published.json()["position"]}
        response = reader.http.get(f"/v1/users/{users[-1]}/packet", params=after, headers=bearer("READ"))
        assert response.status_code in (200, 503), response.text
        return response.status_code == 200 and response.json()

    assert wait_until(packet, "the events to be folded")["current_state"]["open_gap_count"] == 2


def test_the_dockerfile_passes_its_linter_and_ends_as_a_user_without_privileges():
    need("hadolint")
    output_of("hadolint", DEPLOY / "Dockerfile")
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", instructions("USER")[-1])


@pytest.mark.slow
def test_what_the_dockerfile_copies_is_not_ignored_and_builds_the_whole_package(tmp_path):
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for *sources, target in (copy.split() for copy in instructions("COPY") if "--from" not in copy):
        for source in (word for word in sources if not word.startswith("--")):
            assert source in allowed
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, tmp_path / target.lstrip("/"), symlinks=True)
            else:
                shutil.copy(ROOT / source, tmp_path / target)
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        for linked in ("builder", "projections", "streams"):
            assert f"daypack/{linked}/__init__.py" in wheel.namelist()


@pytest.mark.parametrize("token", COMPOSE_TOKENS)
def test_compose_refuses_to_start_without_a_token(token):
    need("docker-compose")
    refused = run(*COMPOSE, env=COMPOSE_TOKENS | {token: ""})
    assert refused.returncode != 0
    assert token in refused.stderr


def test_compose_publishes_on_loopback_alone_and_shares_no_volume(services):
    assert {port.get("host_ip") for one in services.values() for port in one.get("ports", ())} == {"127.0.0.1"}
    volumes = [volume["source"] for one in services.values() for volume in one["volumes"] if volume["type"] == "volume"]
    assert sorted(volumes) == sorted(services)
    assert services["kafka"]["image"] == f"apache/kafka:{VERSION}"


def test_every_alert_fires_when_it_should_and_only_then():
    need("promtool")
    output_of("promtool", "check", "rules", "--lint-fatal", DEPLOY / "prometheus/alerts.yaml")
    output_of("promtool", "test", "rules", cases := DEPLOY / "prometheus/alerts.test.yaml")
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == {rule["alert"] for rule in RULES}


def broker_of(service, folder):
    """The image turns KAFKA_LOG_DIRS into log.dirs, and so on."""
    broker = Broker(folder)
    local = {"0.0.0.0:9092": broker.address, "kafka:9092": broker.address, "9093": free_port()}
    local[service["volumes"][0]["target"]] = folder / "logs"
    broker.settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): replaced(value, local)
        for name, value in service["environment"].items()
    }
    return broker


def prometheus_of(service, folder, targets):
    mounts = [mount["target"] for mount in service["volumes"] + service["secrets"]]
    made = Container(folder, ["prometheus", *service["command"]], {}, 9090, mounts, targets)
    settings, _, token = (made.replacements[mount] for mount in mounts)
    file = shutil.copytree(service["volumes"][0]["source"], settings) / "prometheus.yaml"
    file.write_text(replaced(file.read_text(), made.replacements))
    token.parent.mkdir(parents=True)
    token.write_text(COMPOSE_TOKENS["PROMETHEUS_TOKEN"])
    output_of("promtool", "check", "config", file)
    return made


@pytest.mark.slow
def test_composes_services_serve_packets_and_prometheus_sees_a_user_reach_the_floor(services, java, tmp_path):
    need("prometheus", "promtool")
    broker, containers, targets = broker_of(services["kafka"], tmp_path / "kafka"), {}, {}
    for name in (name for name in services if "build" in services[name]):
        service = services[name]
        port = service["ports"][0]["target"] if "ports" in service else 9100
        mounts = [volume["target"] for volume in service["volumes"]]
        containers[name] = Container.of_image(
            tmp_path / name, service["command"], service["environment"], port, mounts, {"kafka:9092": broker.address}
        )
        targets[f"{name}:{port}"] = f"127.0.0.1:{containers[name].port}"
    prometheus, builder = (
        prometheus_of(services["prometheus"], tmp_path / "prometheus", targets),
        containers["builder-2"],
    )

    def query(expression):
        return prometheus.http.get("/api/v1/query", params={"query": expression}).json()["data"]["result"]

    def packet(budget):
        return builder.http.get("/v1/users/user-0/packet", params={"budget": budget}, headers=bearer("READ"))

    with ExitStack() as running:
        for process in (*containers.values(), prometheus, broker):
            running.enter_context(process)
        for name, container in containers.items():
            container.wait_for("/readyz")
            output_of(*container.local(services[name]["healthcheck"]["test"][1:]))
        publish_and_read(containers["builder-1"], builder, [f"user-{number}" for number in range(40)])

        prometheus.wait_for("/-/ready")
        wait_until(lambda: len(query("up == 1")) == len(containers), "Prometheus to scrape every process")
        expressions = {rule["alert"]: rule["expr"] for rule in RULES}
        for metric in set(re.findall(r"daypack_\w+", " ".join(expressions.values()))):
            assert query(metric), metric
        at_floor = [expressions["DaypackNearFloor"], expressions["DaypackBelowFloor"]]
        assert not any(map(query, at_floor))
        assert packet(packet(1).json()["floor"]).status_code == 200
        wait_until(lambda: all(map(query, at_floor)), "the alerts about the floor")


def test_the_manifests_fit_the_schema_and_hold_no_secret(manifests, tmp_path):
    need("kubernetes-validate")
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(manifests))
    report = output_of("kubernetes-validate", "--strict", "--kubernetes-version=1.32", tmp_path / "all.yaml")
    assert report.count(" passed ") == len(manifests)
    assert not of_kind(manifests, "Secret")
    assert "_TOKEN" not in json.dumps(manifests)


def test_every_pod_is_restricted_and_has_a_service_and_a_disruption_budget(manifests):
    pods = [workload["spec"]["template"] for workload in of_kind(manifests, "StatefulSet", "Deployment")]
    assert len(pods) == 2
    for pod in pods:
        labels, context = pod["metadata"]["labels"], pod["spec"]["securityContext"]
        assert labels in [service["spec"]["selector"] for service in of_kind(manifests, "Service")]
        assert labels in [one["spec"]["selector"]["matchLabels"] for one in of_kind(manifests, "PodDisruptionBudget")]
        assert f"{context['runAsUser']}:{context['fsGroup']}" == instructions("USER")[-1]
        assert context["runAsNonRoot"] and context["seccompProfile"] == {"type": "RuntimeDefault"}
        assert pod["spec"]["enableServiceLinks"] is False
        assert pod["spec"]["containers"][0]["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }


def pod_of(workload, manifests, folder, broker):
    """Returns the container, and the paths of its probes."""
    [container] = workload["spec"]["template"]["spec"]["containers"]
    [port] = container["ports"]
    stored = {one["metadata"]["name"]: one["data"] for one in of_kind(manifests, "ConfigMap")}
    stored["daypack-tokens"], environment = TOKENS, {}
    for source in (source for entry in container["envFrom"] for source in entry.values()):
        environment |= {} if source.get("optional") else stored[source["name"]]
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert {probe["port"] for probe in probes} == {port["name"]}
    mounts, local = [mount["mountPath"] for mount in container["volumeMounts"]], {"kafka:9092": broker.address}
    made = Container.of_image(folder, container["args"], environment, port["containerPort"], mounts, local)
    return made, [probe["path"] for probe in probes]


@pytest.mark.slow
def test_the_manifests_pods_pass_their_probes_and_a_restarted_worker_gets_its_partitions_back(
    manifests, broker, tmp_path
):
    workloads = of_kind(manifests, "StatefulSet", "Deployment")
    pods = [pod_of(workload, manifests, tmp_path / workload["kind"], broker) for workload in workloads]
    (worker, _), (builder, _) = pods
    with worker, builder:
        for container, paths in pods:
            for path in paths:
                container.wait_for(path)
        publish_and_read(builder, builder, ["ada"])

        # Had the worker come back as a stranger, it would wait for longer than this test does.
        assert float(worker.environment["DAYPACK_SESSION_TIMEOUT_S"]) >= 120
        worker.process.terminate()
        assert worker.process.wait(workloads[0]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]) == 0
        worker.start()
        publish_and_read(builder, builder, ["grace"])
