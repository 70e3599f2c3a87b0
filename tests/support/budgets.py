"""Compares packets with the reference implementation's, at many budgets."""

import pytest

from daypack import FloorError
from tests.reference import packer

UNITS = ("chars", "bytes")


def edges(bodies, unit):
    """The budgets at which the answer can change, and those beside them."""
    return sorted({0} | {packer.size(body, unit) + off for body in bodies for off in (-1, 0, 1)})


def assert_agrees(pack, user, bodies, unit, budgets, **options):
    for budget in budgets:
        if expected := packer.fitted(bodies, budget, unit):
            packet = pack.packet(user, budget=budget, unit=unit, **options)
            assert packet.body == expected, f"at {budget} {unit}"
            assert packet.size == packer.size(packet.body, unit) <= budget
        else:
            with pytest.raises(FloorError) as raised:
                pack.packet(user, budget=budget, unit=unit, **options)
            assert raised.value.floor == sum(raised.value.parts.values()) == packer.floor(bodies, unit)
