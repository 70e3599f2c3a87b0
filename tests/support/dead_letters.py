"""Makes dead letters, by appending records to the log without validating them."""

from daypack.projections.events.envelope import user_key


def add_dead_letter(pack, user, *records):
    pack.backend.append([(user_key(user), raw) for raw in records]).result()
