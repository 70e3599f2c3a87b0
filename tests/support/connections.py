"""Requests written byte for byte, for what an HTTP client would not send, or would not leave unfinished."""

import socket
from http.client import HTTPResponse

from prometheus_client.parser import text_string_to_metric_families


def begin(builder, line, body=b"", length=None):
    """Returns the connection. With a `length` above the body's, the request is left unfinished."""
    connection = socket.create_connection(("127.0.0.1", builder.http.base_url.port), timeout=90)
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def reply(connection):
    """Returns the status and the text, and closes the connection."""
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read().decode()


def metric(service, name, **labels):
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    found = [sample for family in families for sample in family.samples if sample.name == f"daypack_{name}"]
    return sum(sample.value for sample in found if labels.items() <= sample.labels.items())
