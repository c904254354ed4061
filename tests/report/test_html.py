"""The page, in a real Chromium."""

import random
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import Error, expect, sync_playwright
from sample_runs import (
    PADDED,
    change,
    finding,
    hostile_run,
    hostile_upgrade,
    mixed_run,
    plot,
    run_of,
    upgrade_of,
)

from rlparity.model.targets import Coverage
from rlparity.report import html

# Only a limit on waiting: a busy machine must not fail a test.
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(executable_path=next(found, None))
        except Error as error:
            if "Executable doesn't exist" not in str(error):
                raise
            pytest.skip("the report was not opened: no Chromium (`playwright install chromium`)")
        yield launched
        launched.close()


@pytest.fixture
def open_report(browser, tmp_path):
    """Every page must also load nothing else, log nothing and raise no dialog."""
    trouble, contexts = [], []

    def open_page(run, fragment="", **options):
        path = tmp_path / "report.html"
        path.write_text(html.render(run), encoding="utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or trouble.append(r.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


def targets_shown(page):
    return page.locator("#matrix tbody tr:visible th").all_inner_texts()


def open_everything(page):
    page.evaluate("for (const each of document.querySelectorAll('details')) each.open = true")
    expect(page.locator("[data-packed]")).to_have_count(0)


def test_the_first_screen_gives_the_verdict(open_report):
    page = open_report(mixed_run(), viewport={"width": 1280, "height": 720})
    for text in (
        "2 failing findings",
        "2 new",
        "1 accepted",
        "use --source",
        "Seed 7341",
        "gamma v2",
    ):
        expect(page.locator("header").get_by_text(text).first).to_be_in_viewport()


def test_filters_narrow_the_matrix_and_the_findings(open_report):
    page = open_report(mixed_run())
    page.get_by_label("Upstream", exact=True).select_option("beta")
    assert targets_shown(page) == ["beta/gae", "beta/grpo", "beta/rloo", "beta/dpo"]
    page.get_by_label("Severity").select_option("fragile")
    assert targets_shown(page) == ["beta/gae"]
    expect(page.locator(".group:visible")).to_have_count(1)
    page.get_by_label("Upstream", exact=True).select_option("")
    page.get_by_label("Severity").select_option("")
    page.get_by_label("Filter by text").fill("PADDED size")
    assert targets_shown(page) == ["alpha/kl", "alpha/entropy"]
    expect(page.locator("nav output")).to_have_text("2 of 6 findings, 2 of 8 targets")


def many_targets():
    findings = [
        finding(f"{name}/loss{n}", "poison") for name in ("alpha", "beta") for n in range(60)
    ]
    return run_of(findings)


@pytest.mark.parametrize(("width", "way"), [(1280, "back"), (390, "reload")])
def test_the_filters_and_the_place_in_the_matrix_survive(open_report, width, way):
    page = open_report(many_targets(), viewport={"width": width, "height": 700})
    page.get_by_label("Upstream", exact=True).select_option("beta")
    link = page.locator("#matrix tr", has_text="beta/loss50").locator("td a")
    link.scroll_into_view_if_needed()
    before = link.bounding_box()["y"]
    link.click()
    expect(page.locator(f"#{finding('beta/loss50', 'poison').id} > summary")).to_be_in_viewport()
    page.go_back()
    if way == "reload":
        expect(link).to_be_in_viewport()
        page.reload()
    expect(link).to_be_in_viewport()
    assert link.bounding_box()["y"] == pytest.approx(before, abs=2)
    expect(page.get_by_label("Upstream", exact=True)).to_have_value("beta")
    assert "?upstream=beta#row-" in page.url


def test_back_restores_filters_that_a_link_had_to_clear(open_report):
    page = open_report(mixed_run(), "?text=gae")
    page.get_by_role("link", name="1 accepted").click()
    expect(page.get_by_label("Filter by text")).to_have_value("")
    page.go_back()
    expect(page.get_by_label("Filter by text")).to_have_value("gae")
    assert targets_shown(page) == ["beta/gae"]


def test_an_item_has_a_link_to_copy(open_report):
    page = open_report(mixed_run(), "?text=kl", permissions=["clipboard-read", "clipboard-write"])
    page.locator(f"#{finding().id}").get_by_text("Copy a link").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").endswith(f".html#{finding().id}")


def test_a_filtered_cause_shows_only_its_matching_members(open_report):
    page = open_report(mixed_run())
    page.get_by_label("Filter by text").fill("entropy_bonus")
    expect(page.locator(".group:visible .members")).to_have_text("alpha/entropy · 1 of 2 findings")
    expect(page.locator(".item:visible")).to_have_count(1)
    page.get_by_label("Filter by text").fill("losses.py:12")
    expect(page.locator(".group:visible .members")).to_contain_text("alpha/kl, alpha/entropy · 2")


def test_the_text_filter_reaches_every_section_and_says_when_nothing_matches(open_report):
    run = mixed_run()
    page = open_report(replace(run, targets=[replace(each, topic="KL") for each in run.targets]))
    page.get_by_label("Filter by text").fill("hung")
    expect(page.locator("#gaps li:visible")).to_have_count(1)
    expect(page.locator("#nothing")).to_be_hidden()
    page.get_by_label("Filter by text").fill("alpha/sft")
    expect(page.locator("#frameworks tbody tr:visible")).to_have_count(1)
    page.get_by_label("Filter by text").fill("no such thing")
    page.get_by_role("button", name="Clear them").click()
    expect(page.locator("#nothing")).to_be_hidden()
    assert len(targets_shown(page)) == 8


def test_a_narrow_screen_hides_no_failure_and_no_column(open_report):
    page = open_report(mixed_run(), viewport={"width": 390, "height": 700})
    open_everything(page)
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
    assert page.locator(".scroll:not(.witness *), pre").evaluate_all(cut) == 0
    cell = page.locator("#matrix tr", has_text="beta/gae").locator("td:visible")
    assert cell.evaluate("each => getComputedStyle(each, '::before').content") == '"poison "'
    button, text = (
        page.locator(f".copyable {tag}").first.bounding_box() for tag in ("button", "pre")
    )
    assert button["y"] + button["height"] <= text["y"]


def test_what_was_not_checked_is_counted_by_name(open_report):
    missing = [Coverage(name=f"loss{n}", level="none", reason="no stand-in") for n in range(7)]
    run = run_of([], sound=["a/b"])
    page = open_report(replace(run, upstreams=[replace(run.upstreams[0], coverage=missing)]))
    expect(page.locator("header")).to_contain_text("7 not checked")
    expect(page.locator("#gaps li").first).to_contain_text("loss6")


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize(
    ("run", "verdict", "heading"),
    [
        (run_of([], sound=["a/b"]), "No finding.", "What a pass does not cover"),
        (mixed_run(), "Incomplete", "What do wrong, fragile and note mean?"),
        (run_of([finding(accepted=True, acceptance="Known.")]), "No failing", "Accepted"),
        (run_of([finding(in_profile=False)]), "No failing", "Outside your profile"),
        (upgrade_of([change(), change(id="b", settings={"x": 1})]), "2 changes", "· 2 changes"),
    ],
    ids=["passing", "incomplete", "accepted", "profile", "upgrade"],
)
def test_each_kind_of_page_opens_on_its_verdict(open_report, width, run, verdict, heading):
    page = open_report(run, viewport={"width": width, "height": 700})
    expect(page.locator("h1")).to_contain_text(verdict)
    expect(page.locator("h1")).to_be_in_viewport()
    expect(page.locator("main").get_by_text(heading).first).to_be_visible()
    open_everything(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_keyboard_alone_gets_from_the_matrix_to_a_witness(open_report):
    page, wanted = open_report(mixed_run()), finding("beta/gae", "poison").id
    page.keyboard.press("/")
    page.keyboard.type("gae")
    for _ in range(12):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.hash") == f"#{wanted}":
            break
    page.keyboard.press("Enter")
    expect(page.locator(f"#{wanted} > summary")).to_be_focused()
    assert page.locator(f"#{wanted} .witness mark").all_inner_texts() == ["✗ 0.25", "✗ 0.125"]
    expect(page.locator(f"#{wanted} td.masked").nth(1)).to_have_text("nan")


def test_every_link_within_the_page_has_its_target(open_report):
    for run in (
        mixed_run(),
        run_of([], sound=["a/b"]),
        upgrade_of([change(), change("a/b", "added")]),
    ):
        links = open_report(run).evaluate(
            "[...document.querySelectorAll('a[href^=\"#\"]')]"
            ".map(a => [a.hash, !!document.getElementById(a.hash.slice(1))])"
        )
        assert links
        assert [link for link, found in links if not found] == []


def test_the_script_is_copied_as_it_is(open_report):
    page = open_report(mixed_run(), permissions=["clipboard-read", "clipboard-write"])
    item = page.locator(f"#{finding().id}")
    item.locator(".script > summary").click()
    item.get_by_label("Copy the script").click()
    expect(item.get_by_label("Copy the script")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == finding().script


def test_outcomes_differ_without_colour(open_report):
    page = open_report(mixed_run())
    signs = {"alpha/kl": "✕", "beta/gae": "▲", "alpha/ppo": "i", "beta/grpo": "○", "beta/dpo": "!"}
    for target, sign in signs.items():
        assert sign in page.locator("#matrix tr", has_text=target).locator("td a").all_inner_texts()
    assert "✓" not in page.locator("#matrix tr", has_text="beta/dpo").inner_text()


def test_a_narrow_dark_screen_needs_no_sideways_scrolling(open_report):
    page = open_report(mixed_run(), viewport={"width": 360, "height": 700}, color_scheme="dark")
    open_everything(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 24)")


def test_a_failing_finding_can_be_read_without_javascript(open_report):
    page = open_report(mixed_run(), java_script_enabled=False)
    expect(page.locator(".headline").first).to_have_text(PADDED)
    expect(page.locator(".witness").first).to_be_visible()


def test_an_upgrade_shows_old_beside_new(open_report):
    page = open_report(upgrade_of([change(plots=[plot()])]))
    old, new = (each.bounding_box() for each in page.locator(".witness").all())
    assert old["y"] == new["y"]
    expect(page.locator("#changes")).to_contain_text('mode="seq-mean" gives the old numbers')
    expect(page.locator("#compared")).to_contain_text("exists only in 2.0")


@pytest.mark.parametrize("inline_bytes", [10**6, 0], ids=["inline", "packed"])
@pytest.mark.parametrize("make", [hostile_run, hostile_upgrade])
def test_foreign_text_stays_text(open_report, monkeypatch, make, inline_bytes):
    monkeypatch.setattr(html, "_INLINE_BYTES", inline_bytes)

    def elements(page):
        open_everything(page)
        expect(page.locator("[data-packed]")).to_have_count(0)
        return page.evaluate("[...document.querySelectorAll('*')].map(each => each.tagName)")

    page = open_report(make())
    assert elements(page) == elements(open_report(make("plain/text")))
    assert r"<script>alert(1)</script><img src=x onerror=alert(2)> `a` ``` ]]> \x1b[31m" in (
        page.locator(".item > .panel").inner_text()
    )


def test_a_run_of_every_pin_stays_under_three_megabytes_and_loses_nothing(open_report):
    chance = random.Random(0)

    def script():
        numbers = [chance.random() for _ in range(60)]
        return "def driver(batch):\n    return upstream(batch)\n" * 100 + f"first = {numbers}\n"

    findings = [
        finding(f"upstream{n % 6}/loss{n % 250}", check, script=script(), summary=f"{n} " * 50)
        for check in ("value", "poison", "validation")
        for n in range(200)
    ]
    findings = [replace(f, plots=[plot()] * 3) if f.severity == "wrong" else f for f in findings]
    run = run_of(findings, sound=[f"upstream0/sound{n}" for n in range(50)])
    assert len(html.render(run).encode()) < 3_000_000
    page = open_report(run, f"#{findings[-1].id}")
    expect(page.locator(f"#{findings[-1].id} .script pre")).to_have_text(findings[-1].script)
