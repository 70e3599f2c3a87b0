"""Writes day, week, month and derived sections. Most of them print what their function was given."""

from tests.generated.fields import Cuttable
from tests.generated.sections import Section, show

SEEN = ["class Seen(Item):", "    text: Annotated[str, Clip(3000)]", "    size: int = 0"]
PATHS = {("text",): Cuttable(max_chars=3000), ("size",): Cuttable()}


def days(rng, lines, name, others):
    """Returns a day section, and sometimes a week or a month that is made of it."""
    dated = [one.name for one in others if one.has_days]
    made_of, per = rng.sample(dated, min(len(dated), rng.randint(1, 2))), rng.choice([None, "week", "month"])
    last = {None: rng.randint(1, 9), "week": 14, "month": 62}[per]
    sections = [_bucket(rng, lines, name, "day", last, made_of)]
    return sections + ([_bucket(rng, lines, f"{name}_{per}", per, rng.randint(1, 2), [name])] if per else [])


def _bucket(rng, lines, name, per, last, made_of):
    given = ", ".join(f"bucket[{one}]" for one in made_of)
    size = "1 // (bucket.start.day != 9)" if rng.random() < 0.05 else f"len(bucket[{made_of[0]}])"
    lines.append(f"@buckets('{name}', per='{per}', last={last}, of=[{', '.join(made_of)}])")
    lines.append(
        f"def {name}(bucket: Bucket) -> Seen: return Seen(text=describe([bucket.start, {given}]), size={size})"
    )
    return Section(name, per, None, PATHS)


def derived(rng, lines, name, others):
    needs = rng.sample(others, min(len(others), rng.randint(1, 2)))
    source, options = needs[0], f"needs=[{', '.join(one.name for one in needs)}]"
    if source.item and rng.random() < 0.35:
        is_list = rng.random() < 0.6
        result = f"list(views.{rng.choice(['first', '__getitem__'])}({source.name}))" if is_list else None
        result = result or f"views.one({source.name})"
        returns = f"list[{source.item.name}]" if is_list else f"{source.item.name} | None"
        section = Section(name, "derived", source.item, source.paths, is_list=is_list)
    else:
        parts = f"[{', '.join(_reading(rng, one) for one in needs)}]"
        returns, result = rng.choice(
            [
                ("Seen", f"Seen(text=describe({parts}))"),
                ("Seen", f"Seen(text=describe({parts}), size=6 // views.total({source.name}))"),
                ("Seen | None", f"None if one_in(3, {parts}) else Seen(text=describe({parts}))"),
                ("list[Seen]", f"[Seen(text=describe(one)) for one in views[{source.name}]]"),
            ]
        )
        section = Section(name, "derived", None, PATHS, is_list=returns == "list[Seen]")
    lines.append(f"@derived('{name}', {options}{f', show={show(rng)}' if section.is_list else ''})")
    lines.append(f"def {name}(views: Views) -> {returns}: return {result}")
    return section


def _reading(rng, section):
    name = section.name
    choices = [f"views[{name}]", f"views.first({name})", f"views.one({name})", f"views.total({name})", "views.today"]
    choices += ["views.now"] * (rng.random() < 0.3)
    if section.keys:
        choices += [f"views.get({name}, {', '.join(rng.choice(key.literals) for key in section.keys)})"] * 3
    if section.kind == "day":
        choices += [f"views.days({name})", f"views.days({name}, 1)"]
    return rng.choice(choices)
