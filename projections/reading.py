"""One request's reading of one user's sections."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from daypack.projections.sections.base import Section
from daypack.projections.views import View

if TYPE_CHECKING:
    from daypack.projections.spec import Spec


class Reading:
    def __init__(self, spec: "Spec", stored: Mapping[str, bytes], inputs: Mapping[str, Any]) -> None:
        self.stored = stored
        self.inputs = inputs
        self._layouts = spec.layouts
        self._views: dict[str, View | None] = {}

    def view(self, section: Section[Any]) -> View | None:
        name = section.name
        if name not in self._views:
            self._views[name] = section.read(self, self._layouts[name])
        return self._views[name]

    def total(self, section: Section[Any]) -> int:
        view = self.view(section)
        return sum(view.totals) if view else 0
