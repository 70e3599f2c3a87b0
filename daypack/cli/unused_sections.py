"""Finds the sections that were declared, and then left out of the `Spec`."""

import sys
from typing import Any

from daypack.projections.sections.base import Section
from daypack.projections.spec.spec import Spec


def unused_sections(spec: Spec) -> list[str]:
    """Returns the names of sections that are declared at the top level of a loaded module, but that no spec uses.

    Sections of other loaded specs count as used, because importing one section from a module loads that module's spec.
    """
    values = [value for module in list(sys.modules.values()) for value in getattr(module, "__dict__", {}).values()]
    # `isinstance` would trigger the lazy proxies that some libraries keep in their modules.
    declared = {value for value in values if issubclass(type(value), Section)}
    specs = [spec, *(value for value in values if issubclass(type(value), Spec))]
    used: set[Section[Any]] = set()
    found = {section for each in specs for section in each.sections}
    while found:
        used |= found
        found = {need for section in found for need in section.needs} - used
    return sorted(section.name for section in declared - used)
