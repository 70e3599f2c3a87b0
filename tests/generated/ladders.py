"""Writes a ladder whose every step can still cut something."""

from dataclasses import replace


def ladder(rng, sections):
    """Returns the source of each step. Those of one section keep their order."""
    queues = [steps for section in sections if not section.is_structural and (steps := _steps(rng, section))]
    steps = []
    while queues := [queue for queue in queues if queue]:
        steps.append(f"{rng.choice(queues).pop(0)}, why='-')")
    return steps


def _steps(rng, section):
    name, steps = section.name, []
    paths = {path: replace(cuttable) for path, cuttable in section.paths.items()}
    drops_items = section.is_list and not section.shows_every_item
    for _ in range(rng.randrange(4)):
        if drops_items and rng.random() < 0.3:
            dropping = f"DropItems({name}, down_to={rng.randint(1, 2)}, in_steps_of={rng.randint(1, 3)}"
            steps.append(rng.choice([dropping, f"CapItems({name}, to={rng.randint(1, 2)}"]))
        elif paths:
            steps.append(_cut_field(rng, name, paths))
    if not section.shows_every_item and rng.random() < 0.6:
        steps.append(f"DropItems({name}" if drops_items and rng.random() < 0.6 else f"DropSection({name}")
        steps += [f"DropItems({name}, pinned='{pin}'" for pin in section.pins[::-1][: rng.randrange(3)]]
    return steps


def _cut_field(rng, name, paths):
    path = rng.choice(list(paths))
    cuttable, place = paths[path], f"{name}, '{'.'.join(path)}'"
    if (cuttable.max_items or 0) > cuttable.least_items and rng.random() < 0.8:
        cuttable.max_items = rng.randint(cuttable.least_items, cuttable.max_items - 1)
        return f"CapList({place}, to={cuttable.max_items}"
    if (cuttable.max_chars or 0) > 2 and rng.random() < 0.8:
        cuttable.max_chars = rng.randint(2, min(cuttable.max_chars - 1, 40))
        return f"ClipText({place}, to={cuttable.max_chars}"
    for below in [other for other in paths if other[: len(path)] == path]:
        del paths[below]
    return f"DropField({place}"
