"""Makes the packet for a request, from the user's sheet or their views, and adds its receipt and staleness."""

from collections.abc import Sequence
from datetime import UTC, datetime
from zlib import crc32

from daypack.builder.fitting.options import Options
from daypack.builder.fitting.packet import Packet
from daypack.builder.packets.build import budget_of, build, tokenizer_of
from daypack.builder.packets.receipts import FORMAT, Receipt, inputs_hash, other_options
from daypack.projections.backend import Snapshot
from daypack.projections.spec.spec import Spec

USER_BYTES_IN_A_RECEIPT = 6


def issue(
    spec: Spec, log_id: str, user: bytes, snapshot: Snapshot, options: Options, tokenizers: Sequence[str]
) -> Packet:
    packet: Packet
    if snapshot.from_sheet:
        packet, now, body_crc = snapshot.from_sheet
    else:
        now = options.now or datetime.now(UTC)
        packet = build(spec, snapshot.views, options, tokenizers, now)
        body_crc = crc32(packet.body)
    receipt = Receipt(
        FORMAT,
        log_id,
        spec.packet_fingerprint,
        user[:USER_BYTES_IN_A_RECEIPT],
        snapshot.offset,
        now,
        budget_of(spec, options),
        packet.unit,
        tokenizer_of(spec, options),
        options.reserve,
        options.name,
        options.limit,
        inputs_hash(options.inputs),
        body_crc,
        other_options(options),
    )
    packet.receipt, packet.stale_s = str(receipt), snapshot.stale_s
    return packet
