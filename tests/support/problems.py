"""Checks the form of the HTTP API's errors."""


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    document = response.json()
    assert document["status"] == status
    assert document["type"] and document["title"]
    return document
