"""Classes that read only some of an item's fields, for patches and deletes.

Each is a subclass of the item, so its fields keep their aliases, config and validators.
"""

from contextlib import suppress
from functools import cache, partial
from inspect import unwrap
from typing import Any, Literal

from pydantic import GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

from daypack.projections.errors import SpecError, problems_in
from daypack.projections.schema.bounds import field_validators_of, function_of
from daypack.projections.schema.defaults import gives_the_present, has_fixed_default
from daypack.projections.schema.items import Fields, Item, schema_layers
from daypack.projections.schema.nulls import allows_none, null_as_default
from daypack.projections.schema.reader import Reader
from daypack.projections.schema.stored_form import stored_form


@cache
def partial_item(
    model: type[Item],
    required: tuple[str, ...],
    *,
    others: Literal["optional", "ignored"] = "optional",
    already_read: frozenset[str] = frozenset(),
    model_validators: bool | Literal["before"] = True,
) -> type[Item]:
    """Returns a subclass of `model` in which only the `required` fields must be given.

    `others` says whether the remaining fields are "optional", and may then be null, or "ignored".
    The fields in `already_read` were validated before, so they are only converted to their type.
    `model_validators` says which model validators run: all (True), none (False), or those whose mode is "before".
    """

    def adapted(name: str, field: Any) -> Any:
        info, schema = model.model_fields[name], field["schema"]
        default = schema if schema["type"] == "default" else None
        value = default["schema"] if default else schema
        if name in already_read:
            value = core_schema.no_info_plain_validator_function(stored_form(model).field_reader(name))
        if name not in required:
            is_dated = default and gives_the_present(info.default_factory)
            if not allows_none(info.annotation):
                value = null_as_default(value) if is_dated else core_schema.nullable_schema(value)
            if not is_dated:
                default = core_schema.with_default_schema(value, default=None, validate_default=False)
        return field | {"schema": default | {"schema": value} if default else value}

    def schema_of(cls: type[Item], source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        whole: Any = super(cls, cls).__get_pydantic_core_schema__(source, handler)
        layers = schema_layers(whole)
        listed = layers["model-fields"]
        kept = [name for name in listed["fields"] if name in required or others != "ignored"]
        listed["fields"] = {name: adapted(name, listed["fields"][name]) for name in kept}
        if others == "ignored":
            listed["extra_behavior"] = "ignore"
        if model_validators is True:
            return whole  # type: ignore[no-any-return]
        inner = layers["model"]["schema"] if model_validators else listed
        return core_schema.model_schema(cls, inner, config=layers["model"].get("config"), ref=whole.get("ref"))

    suffix = "Key" if others == "ignored" else "Patch"
    members = {"__get_pydantic_core_schema__": classmethod(schema_of), "__module__": __name__}
    return type(f"{model.__name__}{suffix}", (model,), members)


class KeyReader(Reader):
    """Reads only the fields that identify a row, such as its key and version, from an event's data.

    The item's model validators may change the key, but may also fail without the other fields. So a read first tries
    with all of those validators, then with only the "before" ones, and last with none.
    """

    def __init__(
        self,
        section: str,
        model: type[Item],
        names: tuple[str, ...],
        already_read: frozenset[str] = frozenset(),
        *,
        model_validators: bool = True,
    ) -> None:
        only_names = partial(partial_item, model, names, others="ignored", already_read=already_read)
        super().__init__(section, only_names(model_validators=False))
        has_validators = model_validators and model_validators_of(model)
        tries = (only_names(), only_names(model_validators="before")) if has_validators else ()
        self._first_tries = [Reader(section, each) for each in tries]
        self._is_batched &= not has_validators

    def read(self, data: bytes, by_name: bool | None = None) -> Any:
        for reader in self._first_tries:
            with suppress(Exception):
                return reader.read(data, by_name)
        return super().read(data, by_name)

    def read_values(self, values: dict[str, Any]) -> Any:
        for reader in self._first_tries:
            with suppress(Exception):
                return reader.read_values(dict(values))
        return super().read_values(values)


def defaults_of(section: str, model: type[Item]) -> Fields:
    """Returns `model`'s defaults as plain JSON values, except those that depend on the time or on other fields."""
    fixed = {name: info for name, info in model.model_fields.items() if has_fixed_default(info)}
    values = {name: info.get_default(call_default_factory=True) for name, info in fixed.items()}
    try:
        if model.model_config.get("validate_default") or any(info.validate_default for info in fixed.values()):
            validated = partial_item(model, tuple(fixed), others="ignored", model_validators=False).model_validate({})
            values = vars(validated)
        item = model.__new__(model)
        vars(item).update(values)
        object.__setattr__(item, "__pydantic_extra__", None)
        return stored_form(model).dump([item])[0]
    except ValidationError as error:
        raise SpecError(f"Section '{section}': a default does not suit its field. {problems_in(error)[0]}.") from None


def model_validators_of(model: type[Item]) -> list[tuple[str, Any]]:
    """Returns (mode, function) for each model validator of the class, and for its own `__init__` or post-init hook."""
    decorators = model.__pydantic_decorators__
    declared: list[Any] = [*decorators.model_validators.values(), *decorators.root_validators.values()]
    hooks = [unwrap(model.model_post_init), model.__init__]
    own_hooks = [hook for hook in hooks if not hook.__module__.startswith("pydantic.")]
    return [(each.info.mode, function_of(each.func)) for each in declared] + [("after", hook) for hook in own_hooks]


def needs_a_whole_item(model: type[Item]) -> str | None:
    """Returns the name of a validator or default that reads other fields, which a patch may lack, or else None."""
    for mode, function in model_validators_of(model):
        if mode != "before" or _fills_in_fields(model):
            return f"{model.__name__}.{function.__name__}"
    for name, info in model.model_fields.items():
        if info.default_factory_takes_validated_data:
            return f"the default of '{name}'"
        for function in field_validators_of(model, name):
            code = getattr(function, "__code__", None)
            parameters = code.co_varnames[: code.co_argcount] if code else ()
            # A validator reads other fields through `info.data`, or through `values` in pydantic's older style.
            if len(parameters) > 1 and code and ("data" in code.co_names or "values" in parameters[2:]):
                return f"the validator of '{name}'"
    return None


def _fills_in_fields(model: type[Item]) -> bool:
    """Whether the model's "before" validators add fields to an empty patch, or raise an error on one."""
    try:
        return bool(partial_item(model, (), model_validators="before").model_validate_json(b"{}").model_fields_set)
    except Exception:
        return True


@cache
def fields_read_alike(model: type[Item], other: type[Item]) -> frozenset[str]:
    """Names the fields that have the same validators in both classes, so that those need not run twice on a value."""
    return frozenset(
        name
        for name in model.model_fields.keys() & other.model_fields.keys()
        if (validators := field_validators_of(model, name)) and validators == field_validators_of(other, name)
    )
