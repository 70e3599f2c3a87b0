"""What the coach remembers. What the user typed hides the coach's safety facts, which hide its other notes.

A user who saves a memory with no category changes only its text, so a safety fact stays one, whoever recorded it.
"""

from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

from daypack import Collection, Delete, Hidden, Id, Item, Patch, Pin, Put, Structural
from daypack.specs.coach.values import Note

TYPED_SOURCES = frozenset({"user", "manual", "onboarding"})
SAFETY_CATEGORIES = frozenset({"injury", "safety", "medical", "allergy", "constraint"})

# A key's layers, from the lowest. The packet shows the highest that has a value and a source.
NOTES_LAYER = 0
SAFETY_LAYER = 1
UNCATEGORISED_LAYER = 2
"""What the user typed with no category, with the category of the coach's safety fact if there is one."""
TYPED_LAYER = 3
"""What the user typed, once they have given it a category."""


def normalised(key: object) -> object:
    """Runs before the key is measured, as lower-casing can make it longer."""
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
    """The user's deletes clear every layer. The coach's reach only its own notes."""
    return Delete({"key": memory.key}, layer=TYPED_LAYER if memory.source.casefold() in TYPED_SOURCES else NOTES_LAYER)
