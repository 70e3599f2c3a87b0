"""The HTTP client, sync and async, with the methods that `Daypack` has in-process."""
