"""Access control. If tokens are set, a caller needs one with the route's scope. If not, only local programs get in."""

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
"""The token that a route requires: none, any valid token, or a token with the named scope."""

Guard = Callable[[Request, Need], None]
"""A function that checks a request's access to a route, and raises `Refusal` if access is denied."""


def guard_for(tokens: Mapping[str, Sequence[str]], host: str, address: str) -> Guard:
    """Returns the access check for `tokens`, listed by scope. With none, `address` (`host`'s IP) must be loopback."""
    if any(tokens.values()):
        return TokenGuard(tokens)
    if not is_loopback(address):
        raise BadRequest(
            f"Refusing to listen on {host} without tokens: anyone who reached it could read every user's data. "
            "Give --publish-token, --read-token or --admin-token, or set a variable such as DAYPACK_READ_TOKEN."
        )
    return LoopbackGuard(host)


class TokenGuard:
    def __init__(self, tokens: Mapping[str, Sequence[str]]) -> None:
        # Compare digests, which all have the same length, so that timing does not reveal a token's length.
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
    """Checks access when no tokens are set. It refuses other sites' pages, which can reach loopback via a browser."""

    def __init__(self, host: str) -> None:
        self._host = host.lower()

    def __call__(self, request: Request, need: Need) -> None:
        headers = request.headers
        host = headers.get(b"host", b"localhost")  # Browsers always send Host, so the default is safe.
        if not _is_local(host, self._host):  # DNS rebinding: a site can point its own name at 127.0.0.1.
            raise Refusal(403, "Without tokens, Host must be localhost or a loopback address. Start with a token.")
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", b"none")
        if need == "nothing" and origin is None and headers.get(b"sec-fetch-dest") == b"document":
            return  # A link was clicked. The linking page cannot read the response, which holds no user's data.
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
