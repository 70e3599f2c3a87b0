"""Names for namespaces and generations. A generation is one set of views, built from one log by one spec."""

import re
import secrets
from hashlib import sha256

from daypack.projections.errors import BadRequest, quoted
from daypack.projections.spec.spec import Spec


def checked_namespace(namespace: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", namespace):
        raise BadRequest(
            "namespace: must be up to 100 letters, digits, dots, hyphens and underscores, "
            f"and start with a letter or a digit, got {quoted(namespace)}"
        )
    return namespace


def new_id() -> str:
    return secrets.token_hex(6)


def generation_of(spec: Spec, log_id: str) -> str:
    """Names a spec's first generation by its fingerprint and the log's id, so no other spec's or log's is served."""
    return f"{spec.name}-{sha256(f'{spec.fingerprint} {log_id}'.encode()).hexdigest()[:12]}"


def base_of(generation: str) -> str:
    """Returns the first generation of the same spec and log: `study-81fd` for `study-81fd.3a9c`."""
    return generation.partition(".")[0]


def successor_of(generation: str) -> str:
    """Returns a new generation name for the same spec and log. It is random, so no stale copy has the same name."""
    return f"{base_of(generation)}.{secrets.token_hex(3)}"
