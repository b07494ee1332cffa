"""TLS and SASL, on a broker of their own."""

import asyncio

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from pipeline.errors import SetupError
from pipeline.kafka.consumer import Outgoing
from pipeline.kafka.topics import ensure_topics
from pipeline.local.servers import Kafka
from pipeline.settings import Settings
from tests.kafka.support import running
from tests.support.servers import eventually, free_port

LOGIN = (
    "org.apache.kafka.common.security.plain.PlainLoginModule required "
    'username="bot" password="letmein" user_bot="letmein";'
)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Settings that reach the broker, with any changes."""
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    pkcs8 = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "broker.pem").write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
    properties = {
        "listener.security.protocol.map": "CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "../broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "../ca.pem",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": LOGIN,
    }
    kafka = Kafka(folder / "kafka", free_port(), properties)
    kafka.start()
    working = {
        "kafka_brokers": f"127.0.0.1:{kafka.port}",
        "kafka_tls": True,
        "ca_file": folder / "ca.pem",
        "kafka_sasl": "plain",
        "kafka_username": "bot",
        "kafka_password": "letmein",
    }
    yield lambda **changes: Settings(**working | changes)
    kafka.kill()


async def test_a_stream_sends_and_receives(secured):
    settings = secured()
    await ensure_topics(settings)
    async with running(settings) as worker:
        await worker.stream.send([Outgoing(worker.topics.turns, b"k", b"hello")])
        assert await eventually(lambda: worker.values) == [b"hello"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"kafka_password": "wrong-password"}, "refused the login"),
        ({"kafka_sasl": "scram-sha-512"}, "refused the login"),
        ({"kafka_password": ""}, "needs --kafka-username and --kafka-password"),
        ({"ca_file": None}, "certificate is not trusted"),
        ({"ca_file": "missing.pem"}, "Cannot read PEM certificates from missing.pem"),
    ],
)
async def test_a_wrong_setting_is_named(secured, change, complaint, caplog):
    with pytest.raises(SetupError, match=complaint) as refusal:
        await asyncio.wait_for(ensure_topics(secured(**change)), 30)
    assert "wrong-password" not in caplog.text + str(refusal.value)
