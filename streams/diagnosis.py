"""Finds out why a broker cannot be reached, which aiokafka does not say."""

import asyncio

from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError

from daypack.streams.clients import Broker, describe

_DEADLINE_S = 3


async def why_unreachable(broker: Broker) -> str:
    host, _, port = broker.servers.split(",")[0].rpartition(":")
    try:
        async with asyncio.timeout(_DEADLINE_S):
            connection = await create_conn(host.strip("[]"), int(port), **broker.security.client_options())
    except OSError as error:
        return describe(error)
    except KafkaError as error:
        if "uthentication" in str(error):
            return describe(error)
    else:
        connection.close()
    return "the broker closed the connection. Check --kafka-tls, the certificate and the username"
