"""What the coach remembers. What the user typed hides the coach's safety facts, which hide its other notes."""

from typing import Annotated

from pydantic import BeforeValidator, StringConstraints

from daypack import Collection, Delete, Hidden, Id, Item, Pin, Put, Structural
from daypack.specs.coach.values import Note

TYPED_SOURCES = frozenset({"user", "manual", "onboarding"})
SAFETY_CATEGORIES = frozenset({"injury", "safety", "medical", "allergy", "constraint"})
NOTES_LAYER, SAFETY_LAYER, TYPED_LAYER = range(3)


def normalised(key: object) -> object:
    """Runs before the key is measured, as lower-casing can make it longer."""
    return key.strip().lower() if isinstance(key, str) else key


Key = Annotated[Id, BeforeValidator(normalised)]
Word = Annotated[str, StringConstraints(strip_whitespace=True, max_length=64), Structural()]


class MemoryKey(Item):
    key: Key
    source: Annotated[Word, Hidden()] = "coach"


class Memory(MemoryKey):
    value: Note
    category: Word | None = None


memories = Collection(
    "memories",
    Memory,
    key="key",
    show=40,
    user_layer=TYPED_LAYER,
    pins=[Pin("safety", category=SAFETY_CATEGORIES), Pin("typed", source=TYPED_SOURCES)],
)


@memories.on("memory.saved")
def remember(memory: Memory) -> Put:
    if memory.source.casefold() in TYPED_SOURCES:
        return Put(memory, layer=TYPED_LAYER)
    return Put(memory, layer=SAFETY_LAYER if (memory.category or "").casefold() in SAFETY_CATEGORIES else NOTES_LAYER)


@memories.on("memory.deleted")
def forget(memory: MemoryKey) -> Delete:
    """The user's deletes clear all three layers. The coach's reach only its own notes."""
    return Delete({"key": memory.key}, layer=TYPED_LAYER if memory.source.casefold() in TYPED_SOURCES else NOTES_LAYER)
