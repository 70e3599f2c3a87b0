"""Privacy fails closed: while a record is missing, and in past packets."""

from datetime import UTC, datetime
from typing import Annotated

import pytest
from pydantic import Field, StringConstraints, create_model

from daypack import BadRequest, Collection, Is, Item, Name, Record, Spec, SpecError, Views, Withhold, derived
from daypack.testing import event, packet_from


class Note(Item):
    text: Name


def shows_notes(consent, when, *events):
    item = create_model("Profile", __base__=Item, name=Name, consent=consent)
    profile = Record("profile", item, put_on="put", delete_on="delete")
    notes = Collection("notes", Note, put_on="note", show=5)
    spec = Spec("s", budget=999, sections=[profile, notes], privacy=[Withhold(notes, when=Is(profile, consent=when))])
    return "secret" in packet_from(spec, [event("note", text="secret"), *events]).text


@pytest.mark.parametrize("consent", [(bool, False), (bool, ...), (bool | None, ...)])
def test_a_rule_applies_while_the_record_is_missing_or_deleted_unless_a_default_says_otherwise(consent):
    agreed = event("put", name="Ada", consent=True)
    assert shows_notes(consent, False, agreed)
    assert not shows_notes(consent, False)
    assert not shows_notes(consent, False, agreed, event("delete"))
    assert shows_notes((bool, True), False)


def test_a_rule_on_a_field_whose_default_is_the_present_applies_while_the_record_is_missing():
    agreed_at = (datetime, Field(default_factory=datetime.now))
    assert not shows_notes(agreed_at, datetime(2026, 1, 1))
    assert shows_notes(agreed_at, datetime(2026, 1, 1), event("put", name="Ada"))


def test_a_rule_compares_as_the_fields_type():
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    assert not shows_notes(datetime, moment, event("put", name="Ada", consent="2026-01-01T01:00:00+01:00"))
    assert shows_notes(datetime, moment, event("put", name="Ada", consent="2026-01-01T01:00:00Z"))


@pytest.mark.parametrize(("default", "is_shown"), [(False, False), (..., False), (True, True), (None, True)])
def test_a_null_counts_as_the_default_and_withholds_if_there_is_none(default, is_shown):
    assert shows_notes((bool | None, default), False, event("put", name="Ada", consent=None)) is is_shown


def test_a_rule_on_a_spelling_that_no_record_can_hold_is_refused():
    lowered = Annotated[Name, StringConstraints(to_lower=True)]
    assert not shows_notes(lowered, "no", event("put", name="Ada", consent="NO"))
    with pytest.raises(SpecError, match="'consent' is never 'NO'"):
        shows_notes(lowered, "NO")


def test_past_packets_withhold_what_the_user_has_opted_out_of_since(deployment):
    def publish(kind, **data):
        pack.publish({"type": kind, "subject": "ada", "data": data})

    deployment.settings["spec"] = "coach"
    with deployment.with_workers().open() as pack:
        publish("profile.updated", name="Ada")
        publish("checkin.logged", note="secret")
        served, then = pack.packet("ada"), datetime.now(UTC)
        assert "secret" in pack.packet("ada", receipt=served.receipt).text
        publish("profile.updated", personalized=False)

        assert pack.packet("ada", at=then).data["withheld"] == ["check_ins"]
        assert "secret" not in pack.packet("ada", at=then).text + pack.explain("ada", at=then).packet.text
        present = pack.packet("ada")
        assert pack.packet("ada", receipt=present.receipt) == present
        for read in (pack.packet, pack.explain):
            with pytest.raises(BadRequest, match="opted out"):
                read("ada", receipt=served.receipt)
        reply = deployment.serve().http.post("/v1/explain", json={"user": "ada", "receipt": served.receipt})
        assert (reply.status_code, "opted out" in reply.text, "secret" in reply.text) == (422, True, False)

        publish("profile.updated", personalized=True)
        assert pack.packet("ada", receipt=served.receipt) == served


def test_a_section_whose_function_fails_without_what_is_withheld_is_named_as_a_whole():
    profile = Record("profile", create_model("Profile", __base__=Item, consent=(bool, False)), put_on="put")
    notes = Collection("notes", Note, put_on="note", show=5)

    @derived("newest", needs=[notes])
    def newest(views: Views) -> Note:
        return views[notes][0]

    privacy = [Withhold(notes, when=Is(profile, consent=False))]
    spec = Spec("s", budget=999, sections=[profile, notes, newest], privacy=privacy)
    assert packet_from(spec, [event("note", text="secret")]).data["withheld"] == ["notes", "newest"]


def test_a_section_that_fails_whatever_is_withheld_is_only_reported_as_dropped():
    profile = Record("profile", create_model("Profile", __base__=Item, consent=(bool, False)), put_on="put")
    notes = Collection("notes", Note, put_on="note", show=5)

    @derived("tenth", needs=[notes], show=1)
    def tenth(views: Views) -> list[Note]:
        return [views[notes][9]]

    privacy = [Withhold(notes, when=Is(profile, consent=False))]
    data = packet_from(Spec("s", budget=999, sections=[profile, tenth], privacy=privacy), []).data
    assert data == {"profile": {"consent": False}, "truncated": [{"field": "tenth", "dropped": True}]}
