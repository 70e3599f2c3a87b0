"""The spec language as docs/specs.md describes it, on pydantic models in dicts. It imports nothing of Daypack.

A spec's source runs against it when it imports `names` in place of `daypack`.
"""
