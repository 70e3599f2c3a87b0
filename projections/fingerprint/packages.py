"""Classifies a module as the user's code, an installed package or the platform, and hashes installed packages."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path

_PYDANTIC = {"pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"}
_COMPILED = re.compile(r"\.(so|pyd|dll|dylib|a|lib)(\.[\d.]+)?$")


def package_of(module: str | None) -> str:
    return (module or "builtins").partition(".")[0]


def is_pydantic_or_daypack(module: str | None) -> bool:
    """Whether the module is pydantic's or Daypack's. The bundled specs in `daypack.specs` count as the user's code."""
    return package_of(module) in {*_PYDANTIC, "daypack"} and not f"{module}.".startswith("daypack.specs.")


def is_platform(module: str | None) -> bool:
    """Whether the module is the standard library's, pydantic's or Daypack's. Their code is hashed by name only."""
    if package_of(module) not in sys.stdlib_module_names:
        return is_pydantic_or_daypack(module)
    file = getattr(sys.modules.get(package_of(module)), "__file__", None) or ""
    return not file.endswith(".py") or file.startswith(os.path.dirname(os.__file__))  # A user's file may hide it.


def platform_name(value: object) -> str | None:
    """Returns a name like "re.escape" for a callable of the standard library, pydantic or Daypack, or else None.

    The name leaves out the submodule and any leading underscore, which differ between versions of Python.
    """
    if callable(value) and isinstance(module := getattr(value, "__module__", None), str) and is_platform(module):
        name = str(getattr(value, "__name__", ""))
        if getattr(sys.modules.get(module), name, None) is value:
            return f"{package_of(module).lstrip('_')}.{name}"
    return None


class Packages:
    """Distinguishes the user's code from installed packages. Those named in `own` are the user's, even if installed."""

    def __init__(self, own: Iterable[str]) -> None:
        self._own = {*own, "daypack"}
        self._hash = cache(_hash_files)

    def installed_hash(self, module: str | None) -> str | None:
        """Returns the hash of the installed package that a module is in, or None if it is in none."""
        return None if is_platform(module) or package_of(module) in self._own else self._hash(package_of(module))

    def is_users(self, module: str | None) -> bool:
        return not is_platform(module) and not self.installed_hash(module)


def _hash_files(package: str) -> str | None:
    """Returns a hash of an installed package and of all that it requires, or None if it is not installed."""
    distribution = _distribution_of(package)
    if not distribution and not any(
        place.parent.name in ("site-packages", "dist-packages") or _COMPILED.search(place.name)
        for place in _places_of(package)
    ):
        return None
    found = {package: distribution}
    _add_requirements(distribution, found)
    return sha256(ascii([list(_files_of(name, found[name])) for name in sorted(found)]).encode()).hexdigest()


def _places_of(package: str) -> list[Path]:
    """Returns a package's folders, or the file of a single-file module, without importing it."""
    with suppress(ImportError, ValueError):
        if found := find_spec(package):
            return list(map(Path, found.submodule_search_locations or filter(None, [found.origin])))
    return []


def _distribution_of(package: str) -> Distribution | None:
    folders = [str(place.parent) for place in _places_of(package)]
    for named in distributions(name=package) if folders else ():
        if package in _packages_in(named):
            return named
    return next((each for each in distributions(path=folders) if package in _packages_in(each)), None)


def _packages_in(distribution: Distribution) -> set[str]:
    if re.search(r'"editable":\s*true', distribution.read_text("direct_url.json") or ""):
        top_level = distribution.read_text("top_level.txt") or ""
        return {re.sub(r"[-.]", "_", distribution.name.lower()), *top_level.split()}
    record = distribution.read_text("RECORD") or ""
    return set(re.findall(r"^(?!__pycache__)(\w+)(?:/|\.py,|\.[\w.-]*(?:so|pyd),)", record, re.MULTILINE))


def _add_requirements(distribution: Distribution | None, found: dict[str, Distribution | None]) -> None:
    for requirement in (distribution and distribution.requires) or ():
        if ";" not in requirement:  # One with a marker depends on an extra, the platform or Python's version.
            for required in distributions(name=re.split(r"[^\w.-]", requirement)[0]):
                if new := [name for name in _packages_in(required) if name not in found and not is_platform(name)]:
                    found.update(dict.fromkeys(new, required))
                    _add_requirements(required, found)


def _files_of(package: str, distribution: Distribution | None) -> Iterator[tuple[str, str]]:
    """Yields the name and hash of each file of a package. For compiled files, which vary by platform, its version."""
    is_compiled = False
    for place in _places_of(package):
        for file in sorted(filter(Path.is_file, [place, *place.rglob("*")])):
            name = file.relative_to(place.parent).as_posix()
            if distribution and _COMPILED.search(name):
                is_compiled = True
            elif "/." not in name and "/__pycache__/" not in name:
                yield name, sha256(file.read_bytes()).hexdigest()
    if distribution and is_compiled:
        yield package, distribution.version
