"""The steps of a ladder, as steps of the plain packer."""

from tests.reference import packer


def DropItems(section, *, down_to=0, in_steps_of=1, pinned=None, why):
    tier = [pin.name for pin in section.pins].index(pinned) if pinned else None
    return packer.drop_items(section.name, down_to, in_steps_of, tier)


def CapItems(section, *, to, why):
    return packer.cap_items(section.name, to)


def DropSection(section, *, why):
    return packer.drop_section(section.name)


def CapList(section, path, *, to, why):
    return packer.tighten(section.name, path, max_items=to)


def ClipText(section, path, *, to, why):
    return packer.tighten(section.name, path, max_chars=to)


def DropField(section, path, *, why):
    return packer.drop_field(section.name, path)
