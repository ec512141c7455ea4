import re
import subprocess
import sys
from itertools import product

import pytest
from playwright.sync_api import expect

from fleet.analysis import verdict
from fleet.report import report
from fleet.store import ledger
from tests.support.chromium import chromium
from tests.support.reading import (
    HOSTILE,
    MEASURES,
    add_parity_slice,
    judged,
    make_cell,
    make_judged_cell,
    make_study,
    scored,
    unscored,
)
from workers.bench import Rate
from workers.records import StoredTurn

IMAGE = '"><img src="missing.png" onerror="window.ran = 1">'


@pytest.fixture(scope="module")
def page_file(tmp_path_factory):
    results = tmp_path_factory.mktemp("results")
    bench = {"measures": MEASURES | {"too_high": Rate("level = 3", threshold=0.1)}}

    def turns(opening, reply):
        return [StoredTurn("user", opening), StoredTurn("assistant", reply), StoredTurn("user", "")]

    rows = [scored(n, turns=turns(f"I\u2019d like word{n}.", "Yes.")) for n in range(12)]
    a = make_cell(results, "a", rows, rehearsal=True, bench=bench)
    rows = [
        scored(n, "right" if n % 4 else IMAGE, turns=turns(row.turns[0].text, HOSTILE + IMAGE))
        for n, row in enumerate(rows[:11])
    ]
    rows.append(unscored(11, "failed", IMAGE))
    b = make_cell(results, "b", rows, params={IMAGE: IMAGE}, bench=bench)
    entry = ledger.Entry(venue="here", played_from=60, played_until=180)
    for cell in (a, b):
        ledger.append(cell.new_ledger("here"), entry)
    verdict(b, "q5", "unsure", note=HOSTILE, author="kim")
    return report(a, b, out=results / "report.html", title=IMAGE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def section(html, name):
    """The words of one section."""
    inside = html.partition(f'<section id="{name}">')[2].partition("</section>")[0]
    return " ".join(re.sub("<[^>]*>", " ", inside.replace("<wbr>", "")).split())


def test_the_page_has_every_section_and_no_markup_from_results(page_file):
    html = page_file.read_text()
    assert re.findall(r'<section id="(\w+)">', html) == [
        *("findings", "results", "comparisons", "dials", "venues", "slices", "cost"),
        *("verdicts", "transcripts"),
    ]
    for words in ("No model answered in a.", "Work is left in b.", "unsure (kim", ">6.0<"):
        assert words in html
    assert (html.count("<script"), html.count("<img"), html.count("\x1b")) == (1, 0, 0)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("findings", "The data do not show a difference in right, hard_right, too_high."),
        ("findings", "Left out: 1 conversation scored only in a."),
        ("results", "measure a b units right 100.00%"),
        ("results", "Counted only where hard."),
        ("dials", "threshold"),
        ("slices", "Every cell: Parity was never checked."),
        ("cost", "a 0 0 0 0 not priced"),
    ],
)
def test_a_stranger_is_told(page_file, name, words):
    assert words in section(page_file.read_text(), name)


def test_venue_speed_gives_each_cell_its_own_marker(page_file):
    assert re.findall(r'class="(s\d)"[^>]*><title>(\w): [\d.]+<', page_file.read_text()) == [
        ("s0", "a"),
        ("s1", "b"),
    ]


def right_if(is_right):
    return [scored(n, "right" if is_right else "no") for n in range(0, 80, 4)]


def test_each_cell_is_compared_with_the_earlier_one_most_like_it(tmp_path):
    for name in ("F0", "F1", "G1"):
        params = {"arm": name[0], "seed": name[1]}
        make_cell(tmp_path, name, right_if(name == "G1"), params=params)
    html = report(results=tmp_path, out=tmp_path / "r.html", sample=0).read_text()
    assert "The cells differ in arm (F, G); seed (0, 1)." in html
    found = section(html, "findings")
    assert re.search(
        r"seed 1 against 0 \(F1 against F0\)[^(]* not show a difference in right", found
    )
    assert "arm G against F (G1 against F1) right is 100.00 points higher in G1 than in F1" in found


def test_a_rehearsal_is_never_counted_among_the_comparisons_of_real_cells(tmp_path):
    for arm, rehearsal in product("DEF", (False, True)):
        name = arm + ".rehearsal" * rehearsal
        make_cell(tmp_path, name, [scored(0)], params={"arm": arm}, rehearsal=rehearsal)
    cells = ["D", "E", "F", "D.rehearsal", "E.rehearsal"]
    html = report(*cells, results=tmp_path, out=tmp_path / "r.html", sample=0).read_text()
    assert re.findall(r"(quiz[^:]*: .*?) 0 of 1", section(html, "findings")) == [
        "quiz: arm E against D",
        "quiz: arm F against D",
        "quiz.rehearsal: answered by a stand-in against a model",
        "quiz.rehearsal: arm E against D",
    ]


@pytest.mark.slow
def test_a_study_is_compared_along_each_key_and_has_one_plot_of_each_measure(tmp_path):
    matrix = {"arm": ["F", "E", "D"], "size": [3, 2, 1]}
    make_study(tmp_path, "lab", matrix, lambda arm, size: right_if(arm == "E"))
    html = report(results=tmp_path, out=tmp_path / "r.html", sample=1).read_text()
    found = section(html, "findings")
    assert "arm E against F 3 higher of 3 - arm D against F 0 of 3 - size 2 against 3 0 of" in found
    assert "higher in lab-E-3 than in lab-F-3" in found
    assert "Along arm: Holm" in found
    assert "holds only 9 of the 180 conversations" in section(html, "transcripts")
    assert (html.count("<figure>"), html.count("<h1>lab</h1>")) == (2, 1)


def test_the_report_is_an_attribute_of_the_package():
    subprocess.run([sys.executable, "-c", "import fleet; fleet.report.report"], check=True)


def test_cells_that_do_not_compare_or_are_empty_still_get_a_report(tmp_path):
    make_cell(tmp_path, "a", [scored(0)])
    make_cell(tmp_path, "b", [scored(0)], bench={"instrument": {"other.py": "1"}, "measures": {}})
    make_cell(tmp_path, "c", cases=3)
    html = report(results=tmp_path, out=tmp_path / "r.html").read_text()
    assert "are compared: a; b; c." in html
    assert 'id="comparisons"' not in html


@pytest.mark.parametrize("sample", [0, 1])
def test_with_no_sample_the_parity_section_quotes_nothing(tmp_path, sample):
    cell = make_cell(tmp_path, "q", [scored(0)])
    for venue in "ab":
        add_parity_slice(cell, venue, [scored(0, text=f"private{venue}")])
    html = report(cell, out=tmp_path / "r.html", sample=sample).read_text()
    assert "Not in parity" in html
    assert ("privateb" in html) == bool(sample)


def test_long_transcripts_cannot_swell_the_page(tmp_path):
    rows = [scored(n, text="<" * 9000) for n in range(400)]
    page = report(make_cell(tmp_path, "a", rows), out=tmp_path / "r.html", sample=400)
    assert 1_000_000 < page.stat().st_size < 5_000_000
    assert "5,000 more characters" in page.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (390, "dark")])
def test_in_chromium(browser, page_file, width, scheme):
    requests, errors = [], []
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(page_file.as_uri())
    cases = page.locator(".case:visible")
    expect(cases).to_have_count(12)
    page.check("[name=differ]")
    expect(cases).to_have_count(4)
    page.fill("[name=search]", "WORD4. i'd")
    expect(cases).to_have_count(1)
    cases.locator("summary").press("Enter")
    assert "<script>window.ran = 1</script>" in cases.inner_text()

    tops = [turn.bounding_box()["y"] for turn in cases.locator(".turn").all()]
    assert tops[0::2] == tops[1::2]
    assert tops[0] < cases.locator(".first-difference").bounding_box()["y"] < tops[2]
    assert page.evaluate("document.documentElement.scrollWidth") == width
    name = page.locator("#comparisons tbody th").first
    before = name.bounding_box()["x"]
    scrolled = name.evaluate(
        "th => { const s = th.closest('.scroll'); s.scrollLeft = 999; return s.scrollLeft }"
    )
    assert (name.bounding_box()["x"], bool(scrolled)) == (before, width < 800)
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (background == "rgb(255, 255, 255)") == (scheme == "light")
    assert page.evaluate("window.ran") is None
    assert (requests, errors) == ([page_file.as_uri()], [])


@pytest.mark.slow
def test_an_address_reopens_a_case_and_its_filters(browser, page_file):
    page = browser.new_page()
    page.goto(page_file.as_uri())
    cases = page.locator(".case:visible")
    page.fill("[name=search]", "too_high")
    expect(cases).to_have_count(3)
    page.fill("[name=search]", "")
    page.select_option("[name=measure]", "too_high")
    cases.filter(has_text="word7.").locator("summary").click()
    page.wait_for_url(re.compile("case="))
    address = page.url

    for come_back in (page.go_back, lambda: page.goto(address)):
        page.goto("about:blank")
        come_back()
        expect(cases).to_have_count(3)
        expect(page.locator("[name=measure]")).to_have_value("too_high")
        expect(page.locator(".case[open]", has_text="word7.")).to_be_in_viewport()


def test_the_page_has_means_and_judges_reasons_as_text(tmp_path):
    for name, judge, answer in (("a", "large", 1), ("b", "other", 4)):
        rows = [judged(n, answer + n % 2, reason=IMAGE) for n in range(8)]
        cell = make_judged_cell(tmp_path, name, rows, judge=judge)
    for case, answer in enumerate([4, 5, 4, 4]):
        verdict(cell, f"q{case}", answer, on="polite", author="kim")
    html = report(results=tmp_path, out=tmp_path / "r.html").read_text()
    for words in ("Is it a good quiz?", "How polite was it?", "4.50", "+3.00", "<h3>polite</h3>"):
        assert words in html
    assert '<p class="warning">The cells&#39; [models] or [judges] differ' in html
    assert "Judge: polite = 1</b> &#34;&gt;&lt;img" in html
    assert "95% interval kim 1 3 of 4 0.500" in section(html, "verdicts")
    assert "<img" not in html
