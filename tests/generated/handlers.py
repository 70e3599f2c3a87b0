"""Writes handlers for a record or a collection."""

from dataclasses import replace

from tests.generated.items import Item


def write(rng, lines, section, identity):
    """`identity` is the key and version fields. Returns the item of each new action's events."""
    item, handled = section.item, {}
    has_rows = section.kind == "Record" or (section.keys and not any(key.is_nullable for key in section.keys))
    for number in range(rng.randint(2, 4)):
        layer = rng.choice([0, 1, 1, 7]) if has_rows else 0
        others = [made for made in item.fields.values() if made not in identity and made.scalar]
        patched = identity + rng.sample(others, min(len(others), 2))
        put, delete = f"Put(item, layer={layer})", f"Delete({_values(identity)}, layer={layer})"
        choices = [put, f"None if one_in(3, item) else {put}", f"1 / 0 if one_in(5, item) else {put}"]
        if has_rows:
            choices += [delete, delete, f"[Delete({_values(identity)}, layer=7), Put(item)]"]
        if section.is_patched:
            choices += [f"Patch({_values(patched)}, layer={layer})"] * 3
        result, parameter = rng.choice(choices), item
        if "Put" not in result and not item.methods and rng.random() < 0.5:
            parameter = _without_validators(rng, lines, f"{item.name}Change{number}", patched)
        lines.append(f"@{section.name}.on('{section.name}.change{number}')")
        lines.append(f"def {section.name}_change{number}(item: {parameter.name}): return {result}")
        handled[f"change{number}"] = parameter
    return handled


def _values(chosen):
    return "{" + ", ".join(f"'{made.name}': item.{made.name}" for made in chosen) + "}"


def _without_validators(rng, lines, name, chosen):
    """A class whose fields have the same types and nothing else, so that the row's validators have yet to run."""
    item = Item(rng, lines, name)
    item.config, item.is_strict = [], False
    for made in chosen:
        options = {"default": "None"} if made.is_nullable else {}
        item.fields[made.name] = replace(made, marks=[], options=options, methods=[], places=[])
    return item.write(has_model_validators=False)
