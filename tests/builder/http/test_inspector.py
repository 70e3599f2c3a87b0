"""The inspector, in a real Chromium."""

import json
import shutil
from datetime import UTC, datetime
from functools import reduce

import pytest
from playwright.sync_api import Locator, expect, sync_playwright

from daypack.demos import coach, study
from tests.support.dead_letters import add_dead_letter
from tests.support.deployment import Deployment
from tests.support.events import answer, event, gaps
from tests.support.requirements import unavailable

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = '<img src=x onerror="window.ran=1"></div><b id="made">&amp;{["\\'
NOW = datetime(2026, 8, 22, 9, 30, tzinfo=UTC)

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        unavailable("the inspector's tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def learners(browser, tmp_path_factory):
    """A builder of `study`, without tokens."""
    with Deployment(tmp_path_factory.mktemp("learners")) as deployment:
        with deployment.open() as pack:
            pack.publish([*study.events(NOW), event(MARKUP, "state.updated", goal=MARKUP * 20), *gaps("..", 1)])
            add_dead_letter(pack, MARKUP, json.dumps(answer(MARKUP, score=MARKUP) | {"source": "app"}).encode())
        yield deployment.serve()


@pytest.fixture(scope="module")
def athletes(browser, tmp_path_factory):
    """A builder of `coach`, with a token for each scope."""
    with Deployment(tmp_path_factory.mktemp("athletes"), spec="coach") as deployment:
        with deployment.open() as pack:
            pack.publish(coach.events(NOW, days=20))
        builder = deployment.builder(publish_token="p-7f3a", read_token="r-91bc", admin_token="a-55de")
        builder.http.headers["authorization"] = "Bearer r-91bc"
        yield builder.wait_until_ready()


@pytest.fixture
def visit(browser):
    """Opens a builder's page. The test fails if a script does, or if anything is asked of another host."""
    page, urls, faults, homes = browser.new_page(), [], [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", faults.append)
    # A refused request is logged too, and those the page shows.
    page.on("console", lambda line: "responded with a status of 4" in line.text or faults.append(line.text))

    def opened(builder, token=None):
        homes.append(str(builder.http.base_url.join("/")))
        page.goto(homes[-1])
        if token:
            sign_in(page, token)
        return page

    yield opened
    page.close()
    assert urls
    assert [url for url in urls if not url.startswith(tuple(homes)) or "91bc" in url or "55de" in url] == []
    assert faults == []


def field(page, label):
    """Finds a control as a screen reader names it."""
    roles = [page.get_by_role(role, name=label, exact=True) for role in ("textbox", "combobox", "spinbutton", "slider")]
    return reduce(Locator.or_, roles)


def enter(page, label, text):
    field(page, label).fill(text)
    field(page, label).press("Enter")


def sign_in(page, token):
    enter(page, "Token", token)


def expect_packet(page, text):
    page.get_by_label("Exact text").check()
    expect(page.locator("#packet")).to_have_js_property("textContent", text)


def test_the_keyboard_alone_picks_a_user_and_drags_the_budget(visit, learners):
    page, slider = visit(learners), "Drag the budget"
    expect(field(page, "User")).to_be_focused()
    page.keyboard.type(study.USER + "\n")
    expect(page.locator("#verdict")).to_contain_text("Fits before any step")
    for _ in range(20):
        page.keyboard.press("Tab")
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
        if page.locator("#slider:focus").count():
            break
    expect(field(page, slider)).to_be_focused()
    for key in ("PageDown",) * 5 + ("ArrowLeft",) * 3:
        page.keyboard.press(key)
    served = learners.get(study.USER, budget=field(page, "Budget").input_value())
    expect(page.locator("#verdict")).to_contain_text(f"Size {len(served.text):,} chars")
    expect(page.locator("#ladder .fired .why")).to_have_text(["the oldest gap is the least relevant"])
    shown = len(served.json()["open_gaps"])
    part = page.locator("#packet .part", has=page.locator("code", has_text="open_gaps"))
    expect(part.locator(".badge").first).to_have_text(f"{shown} of 8 shown")
    expect(part.locator(".missing")).to_have_text(f"{8 - shown} items not shown")
    expect(part.locator("mark")).to_have_text(['"recall_prompt"', '"readings"'] * shown)
    assert json.loads(page.locator("#packet .json").nth(1).text_content()) == served.json()["progress"]
    row = page.locator("#sections tr", has_text="open_gaps")
    kept, gone = (row.locator(kind).bounding_box()["width"] for kind in (".kept", ".gone"))
    assert kept / gone == pytest.approx(shown / 6, abs=0.05)
    expect_packet(page, served.text)


def test_the_floor_fits_and_one_less_shows_the_error_and_its_parts(visit, learners):
    page, refusal = visit(learners), learners.get(study.USER, budget=0).json()
    page.get_by_role("button", name=study.USER, exact=True).click()
    page.get_by_role("button", name="Floor").click()
    expect(page.locator("#verdict")).to_contain_text(f"Size {refusal['floor']:,} chars Margin 0")
    field(page, "Budget").press("ArrowDown")
    expect(page.locator("#packet .error")).to_have_text(
        learners.get(study.USER, budget=refusal["floor"] - 1).json()["detail"]
    )
    rows = page.get_by_role("region", name="What the floor is made of").locator("tbody tr").all()
    parts = {row.locator("code").inner_text(): int(row.locator(".figure").first.inner_text()) for row in rows}
    assert parts == refusal["parts"]


def test_a_late_reply_never_replaces_a_newer_one(visit, learners):
    def hold_the_next_request(action):
        held = []
        page.route("**/v1/explain", lambda route: held.append(route), times=1)
        with page.expect_request("**/v1/explain"):
            action()
        return held

    page = visit(learners)
    enter(page, "User", study.USER)
    expect_packet(page, learners.get(study.USER).text)
    page.evaluate("""() => new MutationObserver(() => drawn.push(packet.textContent))
        .observe(packet, {childList: true}, window.drawn = [])""")

    held = hold_the_next_request(lambda: field(page, "Budget").fill("7000"))
    for budget in ("5000", "3000"):
        field(page, "Budget").fill(budget)
    held[0].continue_()
    expect_packet(page, learners.get(study.USER, budget=3000).text)
    assert page.evaluate("drawn.splice(0)") == [learners.get(study.USER, budget=n).text for n in (7000, 3000)]

    held = hold_the_next_request(lambda: field(page, "Budget").fill("9000"))
    enter(page, "User", "nobody")
    expect_packet(page, learners.get("nobody").text)
    held[0].continue_()
    enter(page, "User", "..")
    expect(page.locator("#packet")).to_contain_text("Subnetting")
    assert [text for text in page.evaluate("drawn") if "networking exam" in text] == []


def test_a_receipt_shows_what_the_model_saw_given_the_same_inputs(visit, learners):
    inputs = {"citations": [{"title": "Notes", "excerpt": "Masks", "score": 1.0}]}
    learners.publish(gaps("ada", 3))
    served = learners.http.post("/v1/users/ada/packet", json={"budget": 290, "inputs": inputs})
    learners.publish(answer("ada"))
    page = visit(learners)
    field(page, "User").fill("ada")
    enter(page, "Receipt", served.headers["daypack-receipt"])
    expect(page.locator("#one-error")).to_contain_text("its request had inputs")
    page.get_by_text("Clock, unit and inputs").click()
    field(page, "Inputs, as JSON").fill("{")
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#one-error")).to_contain_text("inputs: must be JSON")
    field(page, "Inputs, as JSON").fill(json.dumps(inputs))
    field(page, "Receipt").press("Enter")
    expect(page.locator("#packet")).to_contain_text('"score": 1.0')
    expect_packet(page, served.text)
    expect(field(page, "Drag the budget")).to_be_disabled()
    page.get_by_role("button", name="Back to the live packet").click()
    expect_packet(page, learners.http.post("/v1/users/ada/packet", json={"budget": 290, "inputs": inputs}).text)


def test_the_packets_name_and_the_clock_are_asked_for(visit, athletes):
    page = visit(athletes, "r-91bc")
    enter(page, "User", coach.USER)
    page.get_by_text("Clock, unit and inputs").click()
    enter(page, "Now", NOW.isoformat())
    field(page, "Packet").select_option("nutrition")
    expect(page.locator("#packet .absent", has_text="withheld")).to_have_text(
        [f"{name}withheld" for name in ("programming", "recovery", "recent_workouts")]
    )
    expect_packet(page, athletes.get(coach.USER, name="nutrition", now=NOW.isoformat()).text)


def test_markup_in_ids_packets_errors_and_dead_letters_stays_text(visit, learners):
    page = visit(learners)
    page.locator("#offered").get_by_role("button", name=MARKUP).click()
    expect(page.locator("#packet .string").first).to_contain_text(json.dumps(MARKUP)[:-1])
    enter(page, "Receipt", "<b id=made>")
    expect(page.locator("#one-error")).to_contain_text("<b id=made>")
    page.get_by_role("link", name="All users").click()
    expect(page.locator("#margins .user").first).to_have_text(MARKUP)
    expect(page.locator("#dead .cause")).to_contain_text("<img src=x")
    assert json.loads(page.locator("#dead pre").text_content())["subject"] == MARKUP
    assert page.locator("main img, #made").count() == 0
    assert page.evaluate("window.ran") is None


def test_the_second_page_shows_margins_lag_and_dead_letters_and_leads_to_a_user(visit, learners):
    page = visit(learners)
    page.get_by_role("link", name="All users").click()
    expect(page.locator("#status tbody tr")).to_contain_text("serves this spec")
    expect(page.locator("#dead")).to_contain_text("1 dead letter.")
    expect(page.locator("#margins")).to_contain_text("0 are cut by the ladder")
    enter(page, "Budget", "1000")
    expect(page.locator("#margins")).to_contain_text("5 are cut by the ladder")
    expect(page.locator("#margins")).to_contain_text("1 have a floor over the budget")
    page.locator("#margins .user").first.click()
    expect(field(page, "User")).to_have_value(MARKUP)
    expect(page.locator("#packet")).to_contain_text("onerror")


def test_a_token_is_asked_for_kept_nowhere_and_opens_only_its_scope(visit, athletes):
    page = visit(athletes, "wrong")
    expect(page.locator("#start-error")).to_have_text("The token is not known.")
    sign_in(page, "p-7f3a")
    expect(page.locator("#start-error")).to_contain_text("the scope 'read'")
    sign_in(page, "r-91bc")
    enter(page, "User", coach.USER)
    expect(page.locator("#packet")).to_contain_text("Demo athlete")
    page.get_by_role("link", name="All users").click()
    expect(page.get_by_text("it needs an admin token")).to_have_count(3)
    assert page.locator(".user").count() == 0
    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [0, 0, ""]
    page.get_by_role("button", name="Forget the token").click()
    sign_in(page, "a-55de")
    expect(page.locator("#margins .user")).to_have_text([coach.USER])
    expect(page.locator("#offered .user")).to_have_text([coach.USER])


def test_both_pages_fit_a_narrow_window_and_follow_dark_mode(visit, athletes):
    page, overflow = visit(athletes, "a-55de"), "document.documentElement.scrollWidth - innerWidth"
    page.set_viewport_size({"width": 320, "height": 640})
    enter(page, "User", coach.USER)
    expect(page.locator("#packet")).to_contain_text("Demo athlete")
    assert page.evaluate(overflow) <= 0
    page.get_by_role("link", name="All users").click()
    expect(page.locator("#margins .user")).to_be_visible()
    assert page.evaluate(overflow) <= 0
    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        assert (page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")) is is_dark


def test_a_link_on_another_site_opens_the_page(visit, learners):
    page = visit(learners)
    home = page.url
    page.goto("about:blank")
    page.set_content(f'<a href="{home}">Inspect</a>')
    with page.expect_request(home) as followed:
        page.get_by_role("link").click()
    assert followed.value.header_value("sec-fetch-site") == "cross-site"
    expect(page.get_by_role("button", name=study.USER, exact=True)).to_be_visible()
