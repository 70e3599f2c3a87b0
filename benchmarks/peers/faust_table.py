"""The `study` fold on a Faust Table, as Faust's documentation has it: one value for each user.

It reads Daypack's own log. It is spared work that Daypack does: it keeps no record of repeats, trusts the
order of events, checks nothing, renders nothing, holds its table in memory and runs at-least-once.

Usage: faust_table.py BROKER TOPIC PARTITIONS EVENTS FOLDER. Prints the seconds from its first event to its
last, and one user's state, as JSON.
"""

import asyncio
import os
import secrets
import sys
import time
from typing import Any

import faust
import orjson
import uvloop

CHECKED_USER = "user-0"


def apply(state: dict[str, Any], event: dict[str, Any]) -> None:
    data = event["data"]
    match event["type"]:
        case "answer.recorded":
            count, total = state["progress"].get(data["topic"], (0, 0))
            state["progress"][data["topic"]] = count + 1, total + data["score"]
        case "gap.opened":
            clipped = {"recall_prompt": data["recall_prompt"][:400], "readings": data["readings"][:2]}
            state["gaps"].pop(data["gap_id"], None)
            state["gaps"][data["gap_id"]] = data | clipped
        case "gap.closed":
            state["gaps"].pop(data["gap_id"], None)
        case "state.updated":
            state["state"] |= data


async def main(broker: str, topic: str, partitions: str, events: str, folder: str) -> None:
    app = faust.App(
        f"table-{secrets.token_hex(4)}",
        broker=f"kafka://{broker}",
        store="memory://",
        topic_partitions=int(partitions),
        stream_buffer_maxsize=1 << 20,
        stream_recovery_delay=0,
        producer_linger=0.02,
        producer_max_batch_size=512 << 10,
        web_enabled=False,
        datadir=folder,
    )
    table = app.Table("users", default=lambda: {"state": {}, "progress": {}, "gaps": {}})

    @app.agent(app.topic(topic, key_serializer="raw", value_serializer="raw"))
    async def fold(stream: Any) -> None:
        done, started = 0, 0.0
        async for raw in stream:
            event = orjson.loads(raw)
            if "subject" not in event:  # The log's first record.
                continue
            started = started or time.perf_counter()
            state = table[event["subject"]]
            apply(state, event)
            table[event["subject"]] = state
            done += 1
            if done == int(events):
                result = {"seconds": time.perf_counter() - started, "state": table[CHECKED_USER]}
                print(orjson.dumps(result).decode(), flush=True)
                os._exit(0)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
