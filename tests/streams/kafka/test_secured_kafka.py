"""One real broker with a listener for each way of securing it, and with ACLs."""

import json

import pytest
import trustme
from confluent_kafka import admin as kafka_admin
from cryptography.hazmat.primitives import serialization

from daypack.streams.kafka.topics.names import KEPT
from tests.support.broker import Broker
from tests.support.deployment import Deployment
from tests.support.events import gaps
from tests.support.inbox import Inbox
from tests.support.waiting import free_port, wait_until

PASSWORD = "correct-horse-battery"
LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"

# As docs/kafka.md lists them: the kind of resource, its name or prefix after the namespace, and the operations.
BUILDER_ACLS = [
    ("TOPIC", ".", "CREATE DESCRIBE_CONFIGS READ"),
    ("TOPIC", ".log", "WRITE"),
    ("GROUP", ".build.", "READ"),
]
IMPORTER_ACLS = [*BUILDER_ACLS, ("TOPIC", ".control.", "WRITE")]
WORKER_ACLS = [
    ("TOPIC", ".", "CREATE DESCRIBE_CONFIGS READ WRITE"),
    ("TOPIC", ".inbox", "DELETE"),
    ("GROUP", ".", "READ"),
    ("TRANSACTIONAL_ID", ".project.", "WRITE"),
]
OPERATOR_ACLS = [*WORKER_ACLS, ("TOPIC", ".views.", "DELETE"), ("TOPIC", ".dead.", "DELETE")]


def write_pem(path, certificate):
    """Java reads a key only as PKCS #8."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    path.write_bytes(key.private_bytes(*form) + certificate.cert_chain_pems[0].bytes())
    return path


@pytest.fixture(scope="module")
def secured(java, tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "stranger.pem")
    write_pem(folder / "client.pem", authority.issue_cert("client.test", common_name="client"))
    broker = Broker(folder / "kafka")
    broker.files, broker.ports = folder, {name: free_port() for name in ("TLS", "MUTUAL", "SASL")}
    broker.settings["listeners"] += "".join(f",{name}://127.0.0.1:{port}" for name, port in broker.ports.items())
    broker.settings |= {
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": write_pem(folder / "broker.pem", authority.issue_cert("127.0.0.1")),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^CN=([^,]*).*$/$1/,DEFAULT",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": LOGIN.format("plain.Plain", f'user_plain="{PASSWORD}"'),
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": LOGIN.format("scram.Scram", ""),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": LOGIN.format("scram.Scram", ""),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:client;User:plain;User:scram",
    }
    with broker:
        broker.admin = kafka_admin.AdminClient({"bootstrap.servers": broker.address})
        for user, mechanism in [("scram", "SCRAM_SHA_256"), *((role, "SCRAM_SHA_512") for role in ROLES)]:
            info = kafka_admin.ScramCredentialInfo(kafka_admin.ScramMechanism[mechanism], 4096)
            upsertion = kafka_admin.UserScramCredentialUpsertion(user, info, PASSWORD.encode())
            broker.admin.alter_user_scram_credentials([upsertion])[user].result(60)
        yield broker


ROLES = {"builder": BUILDER_ACLS, "importer": IMPORTER_ACLS, "worker": WORKER_ACLS, "operator": OPERATOR_ACLS}


def deployment_on(secured, listener, folder, **settings):
    deployment = Deployment(folder, f"127.0.0.1:{secured.ports[listener]}", partitions=1)
    deployment.settings |= {"kafka_ca_file": secured.files / "ca.pem"} | settings
    return deployment


def login(username, mechanism="SCRAM-SHA-512"):
    return {"kafka_username": username, "kafka_password": PASSWORD, "kafka_mechanism": mechanism}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("listener", "settings"),
    [("TLS", {}), ("MUTUAL", {}), ("SASL", login("plain", "PLAIN")), ("SASL", login("scram", "SCRAM-SHA-256"))],
    ids=["tls", "mutual-tls", "sasl-plain", "scram"],
)
def test_an_event_reaches_a_packet_through_a_secured_broker(secured, tmp_path, listener, settings):
    if listener == "MUTUAL":
        settings = {"kafka_cert_file": secured.files / "client.pem"}
    with deployment_on(secured, listener, tmp_path, **settings) as deployment:
        worker = deployment.worker()
        with deployment.open() as pack:
            packet = pack.packet("ada", after=pack.publish(gaps("ada", 2)).position)
        assert packet.data["current_state"] == {"open_gap_count": 2}
        assert PASSWORD not in worker.log + repr(pack.settings)


def grant_each_role(secured, namespace):
    bindings = [
        kafka_admin.AclBinding(kind, namespace + name, "PREFIXED", f"User:{role}", "*", allowed, "ALLOW")
        for role, acls in ROLES.items()
        for kind, name, operations in acls
        for allowed in operations.split()
    ]
    for created in secured.admin.create_acls(bindings).values():
        created.result(60)


def test_a_role_that_may_not_upgrade_an_older_inbox_says_what_to_set_and_goes_on(secured, tmp_path, caplog):
    with deployment_on(secured, "SASL", tmp_path) as deployment:
        grant_each_role(secured, deployment.namespace)
        inbox = kafka_admin.NewTopic(f"{deployment.namespace}.inbox", 1, 1, config=KEPT)
        secured.admin.create_topics([inbox])[inbox.topic].result(60)
        with deployment.open(**login("builder")) as pack:
            assert pack.publish(gaps("ada", 1)).accepted == 1
    assert f"--topic {inbox.topic} --add-config message.timestamp.type=LogAppendTime" in caplog.text


@pytest.mark.slow
def test_each_role_works_with_the_documented_acls_alone(secured, tmp_path):
    with deployment_on(secured, "SASL", tmp_path) as deployment:
        grant_each_role(secured, deployment.namespace)

        def operate(*arguments):
            result = deployment.run(*arguments, "--json", **login("operator"))
            assert result.returncode == 0, result.stderr.decode()
            return json.loads(result.stdout)

        api = deployment.builder(**login("builder")).wait_until_ready()
        worker = deployment.worker(**login("worker"))
        with Deployment(tmp_path / "other", secured.address, namespace=deployment.namespace) as unsecured:
            inbox = Inbox(unsecured)
            assert b'"open_gap_count":2' in api.packet("ada", after=inbox.position_after(inbox.send(gaps("ada", 2))))
        assert b'"open_gap_count":1' in api.packet("bob", after=api.publish(gaps("bob", 1)))
        for role, given, code in [("builder", {"id": "e1"}, 0), ("builder", {}, 1), ("importer", {}, 0)]:
            file = json.dumps({"type": "state.updated", "subject": "cy", "data": {}} | given).encode()
            result = deployment.run("publish", "-", stdin=file, **login(role))
            assert (result.returncode, b".control." in result.stderr) == (code, bool(code)), result.stderr.decode()
        assert operate("erase", "ada", "--yes")["records"] == 2
        [old] = operate("status")["generations"]
        operate("replay")
        wait_until(lambda: sum(found["in_use"] for found in operate("status")["generations"]) == 1, "the move")
        operate("retire", old["name"])
        assert "failed" not in worker.log + api.process.log

        refused = deployment.run("erase", "bob", "--yes", namespace="another", **login("builder"))
        assert (refused.returncode, b"uthoriz" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    ("listener", "settings", "cause"),
    [
        ("SASL", login("scram", "SCRAM-SHA-256") | {"kafka_password": "wrong"}, "uthentication failed"),
        ("TLS", {"kafka_ca_file": "stranger.pem"}, "certificate verify failed"),
        ("TLS", {"kafka_ca_file": "missing.pem"}, "Cannot load the TLS files"),
        ("TLS", {"kafka_ca_file": None}, "--kafka-tls"),
        ("SASL", {"kafka_username": "scram"}, "give both or neither"),
    ],
)
def test_a_wrong_security_setting_is_named(secured, tmp_path, listener, settings, cause):
    if name := settings.get("kafka_ca_file"):
        settings = {"kafka_ca_file": secured.files / name}
    result = deployment_on(secured, listener, tmp_path, **settings).run("status")
    assert (result.returncode, b"Traceback" in result.stderr) == (1, False)
    assert cause in result.stderr.decode()
