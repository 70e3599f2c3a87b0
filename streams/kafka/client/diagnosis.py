"""Messages for a broker that is slow to answer or cannot be reached. aiokafka's own give no cause."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError, KafkaError

from daypack.projections.errors import Unavailable
from daypack.streams.kafka.client.broker import DEADLINE_S, Broker, describe

_DEADLINE_S = 3
_WARN_AFTER_S = 2

logger = logging.getLogger("daypack")


@asynccontextmanager
async def first_contact(broker: Broker) -> AsyncIterator[AIOKafkaAdminClient]:
    """Yields a process's first admin client. It warns if the broker is slow, and explains a failure to connect."""
    notice = f"Waiting up to {DEADLINE_S:g} s for Kafka at {broker.servers} to answer. Check --kafka and --kafka-tls."
    slow = asyncio.get_running_loop().call_later(_WARN_AFTER_S, logger.warning, notice)
    try:
        async with broker.admin() as admin, asyncio.timeout(2 * DEADLINE_S):
            slow.cancel()
            yield admin
    except KafkaConnectionError:
        raise ConnectionError(await _diagnose_connection(broker)) from None
    finally:
        slow.cancel()


def unavailable(broker: Broker, error: BaseException, summary: str = "Cannot use Kafka") -> Unavailable:
    return Unavailable(f"{summary} at {broker.servers}: {describe(error)}.")


async def _diagnose_connection(broker: Broker) -> str:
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
