"""Computes a spec's fingerprint: a hash of its declarations, and of the code and the values that they refer to.

`hashing.py` follows the references, `contents.py` takes objects apart, `syntax.py` reads source code,
`origins.py` finds the statements that made a variable, and `packages.py` tells the user's code from libraries.
"""

from daypack.projections.fingerprint.hashing import fingerprint

__all__ = ["fingerprint"]
