"""The TLS and SASL settings for a secured Kafka."""

import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from daypack.projections.errors import BadRequest

MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")


@dataclass(frozen=True)
class KafkaSecurity:
    """TLS and SASL settings. Unless `tls` is False, a certificate or username turns TLS on, to protect the password."""

    tls: bool | None = None
    ca_file: str | Path | None = None
    """The file of certificate authorities to trust. By default, the system's are trusted."""
    cert_file: str | Path | None = None
    key_file: str | Path | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    mechanism: str = MECHANISMS[0]

    def __post_init__(self) -> None:
        if self.mechanism not in MECHANISMS:
            raise BadRequest(f"kafka-mechanism: must be one of {', '.join(MECHANISMS)}, got {self.mechanism!r}")
        if (self.username is None) != (self.password is None):
            raise BadRequest("kafka-username and kafka-password: give both or neither")
        if self.key_file and not self.cert_file:
            raise BadRequest("kafka-key-file: needs kafka-cert-file")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise BadRequest("kafka-tls: is off, but a certificate file is given")

    @cached_property
    def context(self) -> ssl.SSLContext | None:
        if not (any((self.ca_file, self.cert_file, self.username)) if self.tls is None else self.tls):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            files = ", ".join(str(file) for file in (self.ca_file, self.cert_file, self.key_file) if file)
            raise BadRequest(f"Cannot load the TLS files {files}: {error}") from None
        return context

    def client_options(self) -> dict[str, Any]:
        transport = "SSL" if self.context else "PLAINTEXT"
        return {
            "security_protocol": transport if self.username is None else f"SASL_{transport}",
            "ssl_context": self.context,
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }
