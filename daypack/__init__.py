"""Per-user context for LLM products that is certain to fit, and says what is missing."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# In a checkout, builder, projections and streams are links to folders beside this one.
# Git on Windows writes links as text files, and then Python has to look there itself.
if not os.path.isdir(os.path.join(__path__[0], "builder")):
    __path__.append(os.path.dirname(__path__[0]))

if TYPE_CHECKING:
    from daypack.public import *  # noqa: F403
else:

    def __getattr__(name):
        """Imports the public names on first use, so that `daypack --help` starts quickly."""
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        public = vars(import_module("daypack.public"))
        if name == "__all__":
            return sorted(each for each in public if not each.startswith("_"))
        if name not in public:
            raise AttributeError(f"module 'daypack' has no attribute {name!r}")
        return public[name]

    def __dir__():
        return __getattr__("__all__")
