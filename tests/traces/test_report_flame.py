"""The flame graph, in a real browser with real clicks and keys. Stacks are composed from the addresses of
real binaries, so that each frame's width and place are known."""

import os
import platform

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from support.browser import Page, start_browser
from support.composed import compose
from support.sql import archived, chain
from support.common import copy_fixture, line_of, run, symbols, symlite


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = start_browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.quit()


@pytest.fixture
def show(browser, tmp_path):
    """Report a trace and open the page. Afterwards, it must have made no error and no request."""
    pages = []

    def show(program, samples, *options, name="trace.db", **more):
        trace, html = compose(tmp_path / name, program, samples, **more), tmp_path / "flame.html"
        symlite("report", "--format", "flame", *options, "-o", html, program.archive, trace)
        html.read_bytes().decode()
        pages.append(Page(browser, html))
        return pages[-1]
    yield show
    for page in pages:
        page.assert_quiet()


@pytest.fixture
def page(show):
    """ all ---------------------------------------------------
        [unknown] main ----------------------------------------
                  outer ----------------------- second --------
                  middle ---------              local_step ----
                  leaf -----------              middle --------
                                                leaf ----------
        0        .1              .4            .7             1 """
    program = chain()
    main, (in_outer, in_second) = symbols(program.binary)["main"], program.marks[1]
    return show(program, [([0x999999], 10), ([main, in_outer], 30), ([main, program.marks[3][0]], 30),
                          ([main, in_second], 30)])


def test_frames_are_as_wide_as_their_totals(page):
    assert (page.text("title"), page.text("summary")) == ("trace.db", "cpu · 100 samples, 100 ms")
    expected = {(0.5, 0): "all", (0.09, 1): "[unknown] (prog)", (0.11, 1): "main", (0.99, 1): "main",
                (0.69, 2): "outer", (0.71, 2): "second", (0.39, 4): "leaf", (0.41, 4): "all",
                (0.8, 3): "local_step", (0.8, 5): "leaf", (0.8, 6): "all"}
    assert {place: page.hover(*place) for place in expected} == expected
    assert page.colors(0.45, 3) == {(0, 0, 0, 0)} != page.colors(0.35, 3)


def test_details(page):
    page.hover(0.5, 2)
    assert page.text("shares") == "total 60.00% (60 samples, 60 ms) · self 30.00% (30 samples, 30 ms)"
    directory = chain().binary.parent
    assert page.text("facts") == f"prog · {directory}/main.c:{line_of('chain/main.c', 'void outer')}"
    page.hover(0.2, 4)
    line = line_of("chain/chain.h", "void leaf")
    assert page.text("facts") == f"inlined · prog · {directory}/chain.h:{line}"
    page.hover(0.05, 1)
    assert page.text("facts") == "unknown code · prog"


def test_click_zooms_and_the_button_resets(page):
    assert not page.element("reset").is_enabled()
    assert page.click(0.5, 2) == "outer"
    assert [page.hover(*place) for place in [(0.01, 1), (0.99, 2), (0.49, 4), (0.51, 4)]] == [
        "main", "outer", "leaf", "outer"]
    assert page.click(0.5, 1) == "main"
    assert [page.hover(share, 2) for share in (0.01, 0.65, 0.68)] == ["outer", "outer", "second"]
    page.element("reset").click()
    assert page.hover(0.05, 1) == "[unknown] (prog)"
    assert not page.element("reset").is_enabled()


def test_search_counts_each_sample_once(page):
    before = page.colors(0.35, 4), page.colors(0.6, 2)
    assert page.search("LEAF") == "Matched 60.00%"
    assert page.colors(0.35, 4) != before[0] and page.colors(0.6, 2) == before[1]
    page.click(0.5, 2)
    assert page.text("matched") == "Matched 60.00% · 50.00% of zoom"
    page.press(Keys.ESCAPE)
    for query, answer in [("l", "Matched 60.00%"), ("/^(main|leaf)$/", "Matched 90.00%"), ("all", "No match"),
                          ("[unknown] (", "Matched 10.00%"), ("/(/", "Not a regular expression")]:
        assert page.search(query) == answer
        page.press(Keys.ESCAPE)
    assert page.text("matched") == "" and page.colors(0.35, 4) == before[0]


def test_the_keyboard_alone(page):
    keys = Keys.DOWN, Keys.LEFT, Keys.LEFT, Keys.RIGHT, Keys.DOWN, Keys.RIGHT
    assert [page.press(key) for key in keys] == [
        "main", "[unknown] (prog)", "[unknown] (prog)", "main", "outer", "second"]
    assert page.press(Keys.ENTER, Keys.LEFT) == "second"
    assert page.hover(0.01, 3) == "local_step"
    assert [page.press(key) for key in (Keys.END, Keys.UP, Keys.BACKSPACE, Keys.ESCAPE)] == [
        "leaf", "middle", "main", "all"]
    page.search("/outer|step/")
    assert [page.press(Keys.ENTER) for _ in range(3)] == ["outer", "local_step", "outer"]


def test_inlined_and_unknown_frames_have_textures_and_a_legend(page):
    called, inlined, unknown = page.colors(0.6, 2), page.colors(0.35, 3), page.colors(0.05, 1)
    assert (len(called), len(inlined), len(unknown)) == (1, 2, 2) and not inlined & (called | unknown)
    assert page.element("legend").text.split("\n") == ["called", "inlined", "unknown code", "search match"]


def test_light_and_dark(page):
    def brightness():
        background = page.script("return getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        return int(background), sum(page.colors(0.6, 2).pop()[:3]) / 3
    assert min(brightness()) > 128
    page.set_scheme("dark")
    assert max(brightness()) < 128


def test_resizing(page):
    for width, scale in (400, 1), (1500, 2):
        page.resize(width, 500, scale)
        pixels, needed = page.script("return [document.querySelector('canvas').width,"
                                     " document.documentElement.scrollWidth]")
        assert width - 60 < pixels / scale < width == needed
        assert [page.hover(share, 2) for share in (0.69, 0.71)] == ["outer", "second"]


def test_widths_are_time_or_samples(show):
    page = show(chain(), [(["often"], 3, 1000), (["slow"], 1, 3000)])
    assert page.hover(0.5, 1) == "slow"
    assert page.text("shares").startswith("total 75.00% (1 sample, 3 µs)")
    page.element("measure").send_keys(Keys.DOWN)
    assert page.hover(0.5, 1) == "often"


def test_by_line(show):
    program = chain()
    page = show(program, [(program.marks[3], 1), (program.marks[4], 1)], "--by", "line")
    facts = {(page.hover(share, 1), os.path.basename(page.text("facts"))) for share in (0.25, 0.75)}
    assert facts == {("outer", f"main.c:{line_of('chain/main.c', f'0x5eed000{mark}')}") for mark in (3, 4)}


LABELS = {
    "std::vector<int, std::allocator<std::pair<int, long> > >::size() const": "std::vector::size",
    "(anonymous namespace)::Shape::operator<(Shape const&, long, long)":
        "(anonymous namespace)::Shape::operator<",
    "Shape::operator()(std::map<char const*, char const*> const&)": "Shape::operator()",
    "<garden::Rose as garden::Grow>::grow<alloc::string::String, usize>":
        "<garden::Rose as garden::Grow>::grow",
    "short(int)": "short(int)",
}


def test_a_label_that_does_not_fit_keeps_the_name(show):
    page = show(chain(), [(list(LABELS), 1), (["rest"], 2)])
    labels = page.script("const texts = [], pen = document.querySelector('canvas').getContext('2d');"
                         "pen.fillText = text => texts.push(text); dispatchEvent(new Event('resize'));"
                         "return texts")
    assert set(labels) == {"all", "rest", *LABELS.values()}


def test_straight_from_a_recording(browser, tmp_path):
    program, log, html = chain(), tmp_path / "qemu.log", tmp_path / "flame.html"
    run(f"qemu-{platform.machine()}", "-d", "exec,nochain,in_asm,page", "-D", log, program.binary)
    html.write_text(symlite("report", "--format", "flame", "--exe", program.id, program.archive, log).stdout)
    page = Page(browser, html)
    blocks = sum(line.startswith("Trace ") for line in log.read_text().splitlines())
    assert page.text("summary") == f"blocks · {blocks:,} hits"
    page.search("second")
    assert page.press(Keys.ENTER) == "second"
    assert page.text("facts").endswith(f"/second.c:{line_of('chain/second.c', 'void second')}")
    page.assert_quiet()


def test_an_empty_profile_says_so(show):
    page = show(chain(), [])
    assert "empty" in page.element("empty").text and not page.element("graph").is_displayed()


def test_many_nodes(show):
    page = show(chain(), [([f"f{i // 250:03}", f"g{i % 250:03}"], 1) for i in range(100000)])
    assert page.colors(0.5, 2) != {(0, 0, 0, 0)}
    assert page.search("g007") == "Matched 0.40%"
    page.press(Keys.ESCAPE)
    assert page.press(Keys.DOWN, Keys.RIGHT, Keys.ENTER) == "f001"
    assert page.hover(0.502, 2) == "g125"


def test_a_deep_stack(show):
    page = show(chain(), [([f"f{i}" for i in range(10000)], 1), (["f0", "other"], 1)])
    assert page.search("f") == "Matched 100.00%"
    page.press(Keys.ESCAPE)
    assert page.press(Keys.END) == "f9999"
    assert page.press(Keys.UP) == "f9998"
    page.script("document.querySelector('main').scrollTop = 5000 * 20")
    assert page.hover(0.25, 1) == "f5000"
    assert page.colors(0.25, 10) != {(0, 0, 0, 0)} == page.colors(0.75, 10)


ODD_NAMES = {
    b"</script><script>hit()</script>": None,
    b"<!--<script>": None,
    b"<img src=x onerror=hit=1>&amp;": None,
    b"\"'`\\ ${hit=1} /* SCRIPT */": None,
    b"__proto__": None,
    "größe 名前 🔥".encode(): None,
    "a\u2028b\u202e".encode(): r"a\xe2\x80\xa8b\xe2\x80\xae",
    b"caf\xe9\xff\n\x1b[2J": r"caf\xe9\xff\x0a\x1b[2J",
    b"a<(" * 20000: None,
}


def test_odd_names_stay_text(show, tmp_path):
    """Each names a function. The first also names an inlined one, a directory and the event."""
    directory = copy_fixture("flame", tmp_path)
    first = next(iter(ODD_NAMES))
    plain = [f"slot{i}".ljust(len(name), "_").encode() for i, name in enumerate(ODD_NAMES)]
    (directory / "slots.c").write_bytes(b"".join(b"void %s(void) {}\n" % name for name in plain))
    run("gcc", "-O0", "-g", "-shared", "-fPIC", f"-ffile-prefix-map={directory}=/{first.decode()}",
        "-Wl,--build-id", "odd.c", "slots.c", "-o", "prog", cwd=directory)
    binary = directory / "prog"
    addresses, image = symbols(binary), binary.read_bytes()
    for old, new in [*zip(plain, ODD_NAMES), (b"inlined_".ljust(len(first), b"X"), first)]:
        assert old + b"\0" in image
        image = image.replace(old + b"\0", new + b"\0")
    binary.write_bytes(image)
    program = archived(binary)
    stack = [addresses[name.decode()] for name in plain] + program.marks[1]
    page = show(program, [(stack, 1)], name="<!-- \"t\" &lt;.db", event=first.decode(), module="/x/<b>'m'")

    shown = [text or name.decode() for name, text in ODD_NAMES.items()] + ["called", first.decode()]
    assert [page.hover(0.5, row + 1) for row in range(len(shown))] == shown
    assert page.text("facts").startswith(f"inlined · <b>'m' · /{first.decode()}/odd.c:")
    assert page.text("summary").startswith(first.decode())
    assert page.browser.title.startswith("<!-- \"t\" &lt;.db")
    assert page.search("<!--<s") == "Matched 100.00%"
    assert page.script("return [typeof hit, document.querySelectorAll('script, img, b').length]") == [
        "undefined", 2]


def test_the_inverted_view_starts_where_the_time_is_spent(page):
    """ all ---------------------------------------------------
        [unknown] leaf ------------------------- outer --------
                  middle -----------------------  main --------
                  local_step ---- outer --------
                  second -------- main ---------
        0        .1              .4            .7             1 """
    page.element("invert").click()
    expected = {(0.05, 1): "[unknown] (prog)", (0.11, 1): "leaf", (0.69, 2): "middle", (0.71, 1): "outer",
                (0.8, 2): "main", (0.2, 3): "local_step", (0.2, 5): "main", (0.5, 3): "outer",
                (0.8, 3): "all"}
    assert {place: page.hover(*place) for place in expected} == expected
    page.hover(0.5, 1)
    assert page.text("shares") == "total 60.00% (60 samples, 60 ms)"
    assert page.search("second") == "Matched 30.00%"
    page.press(Keys.ESCAPE)
    page.press("i")
    assert page.hover(0.5, 1) == "main"


def test_parts_stay_on_top_of_the_inverted_view(show):
    program = chain()
    page = show(program, [([symbols(program.binary)["main"], program.marks[3][0]], 1)], "--by", "recording")
    assert [page.hover(0.5, row) for row in range(1, 5)] == ["recording (1)", "main", "outer", "all"]
    page.element("invert").click()
    assert [page.hover(0.5, row) for row in range(1, 5)] == ["recording (1)", "outer", "main", "all"]


def test_a_diff_is_red_where_shares_grew_and_blue_where_they_shrank(show, tmp_path):
    program = chain()
    main, outer, second = symbols(program.binary)["main"], program.marks[3][0], program.marks[6][0]
    base = compose(tmp_path / "base.db", program,
                   [([main, outer], 1), ([main, second], 2), ([main, "gone"], 1)])
    page = show(program, [([main, outer], 75), ([main, second], 25)], "--diff", base)
    assert page.text("summary").endswith("compared with base.db")
    (same,), (grew,), (shrank,) = page.colors(0.5, 1), page.colors(0.5, 2), page.colors(0.9, 2)
    assert same[0] == same[2] and grew[0] > grew[2] + 50 and shrank[2] > shrank[0] + 50
    assert page.hover(0.5, 2) == "outer"
    assert page.text("shares").startswith("total 75.00%, base 25.00% (+50.00)")
    Select(page.element("measure")).select_by_visible_text("base")
    assert [page.hover(share, 2) for share in (0.2, 0.3, 0.6)] == ["gone", "outer", "second"]
    page.element("invert").click()
    assert page.hover(0.2, 1) == "gone"
    assert page.text("shares") == "total 0.00%, base 25.00% (\u221225.00)"
