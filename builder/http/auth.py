"""Who may call a route: holders of a token or, where there are no tokens, programs on this machine."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address
from typing import Literal

from daypack.builder.http.problems import Refusal
from daypack.builder.http.request import Request
from daypack.projections.errors import BadRequest

SCOPES = ("publish", "read", "admin")

Need = Literal["nothing", "any", "publish", "read", "admin"]
"""What a route needs: no token, any valid one, or one with that scope."""

Guard = Callable[[Request, Need], None]
"""Raises `Refusal` if the request may not go on."""


def guard_for(tokens: Mapping[str, Sequence[str]], host: str, address: str) -> Guard:
    """`tokens` has each scope's. Raises `BadRequest` rather than leave a service open to the network."""
    if any(tokens.values()):
        return TokenGuard(tokens)
    if not is_loopback(address):
        raise BadRequest(
            f"Refusing to listen on {host} without tokens: anyone who reached it could read every user's data. "
            "Give --publish-token, --read-token or --admin-token, or set DAYPACK_READ_TOKEN and its kind."
        )
    return LoopbackGuard(host)


class TokenGuard:
    def __init__(self, tokens: Mapping[str, Sequence[str]]) -> None:
        # Digests all have one length, so the time that a comparison takes does not give away a token's.
        self._digests: list[tuple[bytes, str]] = []
        for scope, given in tokens.items():
            if not all(re.fullmatch(r"[!-~]+", token) for token in given):
                raise BadRequest(f"{scope}-token: must be printable ASCII, with no spaces, and not empty.")
            self._digests += [(sha256(token.encode()).digest(), scope) for token in given]

    def __call__(self, request: Request, need: Need) -> None:
        if need == "nothing":
            return
        scheme, _, token = request.headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Refusal(401, "Send a token, as 'Authorization: Bearer TOKEN'.", (b"www-authenticate", b"Bearer"))
        digest = sha256(token.strip()).digest()
        scopes = [scope for known, scope in self._digests if compare_digest(known, digest)]
        if not scopes:
            raise Refusal(401, "The token is not known.", (b"www-authenticate", b'Bearer error="invalid_token"'))
        if need != "any" and need not in scopes and "admin" not in scopes:
            challenge = (b"www-authenticate", b'Bearer error="insufficient_scope"')
            raise Refusal(403, f"This route needs a token with the scope '{need}'.", challenge)


class LoopbackGuard:
    """Keeps out web pages, which reach loopback through the operator's browser."""

    def __init__(self, host: str) -> None:
        self._host = host.lower()

    def __call__(self, request: Request, need: Need) -> None:
        headers = request.headers
        host = headers.get(b"host", b"localhost")  # Browsers always send one.
        if not _is_local(host, self._host):  # A page can point its own name at 127.0.0.1.
            raise Refusal(403, "Without tokens, Host must be localhost or a loopback address. Start with a token.")
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", b"none")
        if need == "nothing" and origin is None and headers.get(b"sec-fetch-dest") == b"document":
            return  # A link was followed. The page that had it cannot read the answer, which is about no user.
        if (origin is not None and origin != b"http://" + host) or site not in (b"none", b"same-origin"):
            raise Refusal(403, "Without tokens, requests from web pages of another origin are refused.")


@lru_cache(16)
def _is_local(host: bytes, own: str) -> bool:
    name = re.sub(r":\d+$", "", host.decode("latin-1").lower())
    return name in ("localhost", own) or is_loopback(name.removeprefix("[").removesuffix("]"))


def is_loopback(address: str) -> bool:
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False
