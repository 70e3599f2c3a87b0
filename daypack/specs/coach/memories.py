"""The coach's memories. For one key, what the user typed overrides a safety fact, which overrides an ordinary note.

If the user saves a memory with no category, only its text changes. So a safety fact stays one, whoever recorded it.
"""

from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

from daypack import Collection, Delete, Hidden, Id, Item, Patch, Pin, Put, Structural
from daypack.specs.coach.values import Note

TYPED_SOURCES = frozenset({"user", "manual", "onboarding"})
SAFETY_CATEGORIES = frozenset({"injury", "safety", "medical", "allergy", "constraint"})

# Each key holds one version of its memory in each layer. The packet shows the highest that has a value and a source.
NOTES_LAYER = 0
SAFETY_LAYER = 1
UNCATEGORISED_LAYER = 2
"""Holds text that the user typed with no category. It takes the category of the coach's safety fact, if any."""
TYPED_LAYER = 3
"""Holds what the user typed. It is shown only once they have saved the key with a category."""


def normalised(key: object) -> object:
    """Trims and lower-cases a memory's key. It runs before the length check, as lower-casing can make text longer."""
    return key.strip().lower() if isinstance(key, str) else key


Key = Annotated[Id, BeforeValidator(normalised)]
Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=64), Structural()]


class MemoryKey(Item):
    key: Key
    source: Annotated[Word, Hidden()] = "coach"


class SavedMemory(MemoryKey):
    value: Note
    category: Word | None = None


class Memory(SavedMemory):
    source: Annotated[Word, Hidden()]


memories = Collection(
    "memories",
    Memory,
    key="key",
    show=40,
    user_layer=TYPED_LAYER,
    pins=[Pin("safety", category=SAFETY_CATEGORIES), Pin("typed", source=TYPED_SOURCES)],
)


@memories.on("memory.saved")
def remember(saved: SavedMemory) -> list[Put | Patch]:
    memory = Memory(**dict(saved))
    if memory.source.casefold() in TYPED_SOURCES:
        if memory.category:
            return [Put(memory, layer=TYPED_LAYER)]
        text = {"key": memory.key, "value": memory.value}
        # The first patch has no source, so it shows only on top of an earlier save that had a category.
        return [Patch(text, layer=TYPED_LAYER), Patch(text | {"source": memory.source}, layer=UNCATEGORISED_LAYER)]
    if (memory.category or "").casefold() in SAFETY_CATEGORIES:
        category = {"key": memory.key, "category": memory.category}
        return [Put(memory, layer=SAFETY_LAYER), Patch(category, layer=UNCATEGORISED_LAYER)]
    return [Put(memory, layer=NOTES_LAYER)]


@memories.on("memory.deleted")
def forget(memory: MemoryKey) -> Delete:
    """Deletes a memory. The user can delete any, but the coach cannot delete safety facts or what the user typed."""
    return Delete({"key": memory.key}, layer=TYPED_LAYER if memory.source.casefold() in TYPED_SOURCES else NOTES_LAYER)
