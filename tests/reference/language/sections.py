"""What every kind of section has in common."""

from dataclasses import dataclass

from tests.reference.language.comparing import listed
from tests.reference.language.items import Last


@dataclass
class Content:
    """All the items of a section in its order, however many it shows."""

    items: list
    pinned: tuple = ()
    is_partial: bool = False
    has_failed: bool = False


class Section:
    is_list = True
    needs = ()

    def __init__(self, name, item, show=1, key=None, keep=0):
        self.name, self.item, self.show, self.key = name, item, show, listed(key)
        self.most_shown = show.max_items if isinstance(show, Last) else show
        self.kept = max(self.most_shown, keep)
        self.readers = {}
        """For each type of event, a function from its data to a list of writes."""
        self.writes = []
        """Each write with its event's rank in the order of events, and its time, in that order."""

    def compared_fields(self):
        """Returns the class and the name of each field whose values are compared."""
        return [(self.item, name) for name in self.key]

    def from_list(self, items):
        """Puts a list that has no `order` in the section's order, in which the items to show come first."""
        return items[::-1] if isinstance(self.show, Last) else items

    def whole(self, item):
        """Returns an item as a derived section gets it, and whether that is all of it."""
        return item, True
