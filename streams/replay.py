"""Replaying and retiring generations. The rules are here, and each back end supplies the steps that do I/O."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

from daypack.projections.backend import Operations, Progress
from daypack.projections.errors import BadRequest
from daypack.streams.generations import base_of, successor_of
from daypack.streams.registry import GenerationState

StateChange = Callable[[GenerationState], GenerationState]


class GenerationOperations(Operations):
    _has_remote_copies: bool
    """Whether other machines may keep files of a deleted generation. If so, its name is never used again."""
    _how_to_stop_use: str

    def replay(self, progress: Progress | None = None) -> str:
        state = self._update_state(self._with_next)
        while state.next:  # If a replay elsewhere has named another generation meanwhile, this one joins it.
            self._build(state, progress)
            state = self._update_state(partial(_promoted, state.next))
        return state.current

    def _with_next(self, state: GenerationState) -> GenerationState:
        if state.next:  # A replay has already begun, so resume it.
            return state
        is_repair = self._is_built(state.current)
        return GenerationState(state.base, state.current, successor_of(state.base) if is_repair else state.current)

    def retire(self, generation: str) -> None:
        known = {found.name: found for found in self.status().generations}
        if generation not in known:
            raise BadRequest(f"There is no generation '{generation}'. Choose from: {', '.join(known) or 'none'}.")
        if known[generation].in_use:
            raise BadRequest(f"Generation {generation} is in use. {self._how_to_stop_use}")
        self._update_state(partial(self._without, generation), base_of(generation))
        self._delete(generation)

    def _without(self, generation: str, state: GenerationState) -> GenerationState:
        needs_new_name = state.current == generation and self._has_remote_copies
        current = successor_of(generation) if needs_new_name else state.current
        return GenerationState(state.base, current, None if state.next == generation else state.next)

    @abstractmethod
    def _update_state(self, change: StateChange, base: str | None = None) -> GenerationState:
        """Saves and returns `change(state)`, for the spec whose first generation is `base` (by default this spec)."""

    @abstractmethod
    def _is_built(self, generation: str) -> bool:
        """Whether the generation already has views, so that a replay must build a new generation instead."""

    @abstractmethod
    def _build(self, state: GenerationState, progress: Progress | None) -> None:
        """Folds the log into `state.next` until it has caught up. May stop early if another replay replaces it."""

    @abstractmethod
    def _delete(self, generation: str) -> None: ...


def _promoted(built: str, state: GenerationState) -> GenerationState:
    return GenerationState(state.base, built) if state.next == built else state
