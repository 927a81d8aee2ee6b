"""The ratios that have targets, as SVG: a panel for each measure, with a scale of its own."""

from collections.abc import Iterator, Sequence
from html import escape

from . import corpus, report
from .report import Measure, Result

MARGIN, PANEL_WIDTH, HEADING, ROW, GAP = 16, 390, 38, 18, 14
BAR_LEFT, BAR_WIDTH, BAR_HEIGHT = 116, 205, 11
# It has a ground of its own, because a page's theme need not be the one that the media query sees.
STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.value { text-anchor: end; font-weight: 600 }
.title { font-size: 13px; font-weight: 600 } .note { fill: #59636e } .ground { fill: #fff }
.met { fill: #2f7fd9 } .missed { fill: #d9730d } .free { fill: #8c959f } .target { fill: #1f2328 }
@media (prefers-color-scheme: dark) {
  text, .target { fill: #e6edf3 } .note { fill: #9ea7b3 } .ground { fill: #0d1117 }
}
"""


def text(x: float, y: float, words: str, kind: str = "label") -> str:
    return f'<text class="{kind}" x="{x:g}" y="{y:g}">{escape(words.replace("`", ""))}</text>'


def bar(x: float, y: float, width: float, kind: str) -> str:
    return f'<rect class="{kind}" x="{x:g}" y="{y:g}" width="{width:.1f}" height="{BAR_HEIGHT}"/>'


def mark(x: float, y: float) -> str:
    return f'<rect class="target" x="{x - 1:.1f}" y="{y - 2:g}" width="2" height="{BAR_HEIGHT + 4}"/>'


def panel(measure: Measure, results: Sequence[Result]) -> Iterator[str]:
    yield text(0, 12, measure.title[0].upper() + measure.title[1:], "title")
    yield text(0, 28, f"{'more' if measure.is_speed else 'less'} is better; 1 is {measure.peer}", "note")
    longest = max((value for result in results for value in (measure.ratio(result), measure.target(result))
                   if value), default=1)
    for index, result in enumerate(results):
        y, ratio, target = HEADING + index * ROW, measure.ratio(result), measure.target(result)
        kind = "missed" if measure.is_missed(result) else "met" if target else "free"
        yield text(0, y + 10, result.name)
        yield text(BAR_LEFT - 6, y + 10, measure.ratio_text(ratio) if ratio else "none", "value")
        if ratio:
            yield bar(BAR_LEFT, y, BAR_WIDTH * ratio / longest, kind)
        if target:
            yield mark(BAR_LEFT + BAR_WIDTH * target / longest, y)
        if kind == "missed":
            yield text(BAR_LEFT + BAR_WIDTH + 6, y + 10, kind)


def legend() -> Iterator[str]:
    yield mark(7, HEADING)
    yield text(22, HEADING + 10, "the target", "note")
    for index, (kind, words) in enumerate([("met", "met"), ("missed", "missed"), ("free", "no target")], 1):
        yield bar(0, HEADING + index * ROW, 14, kind)
        yield text(22, HEADING + index * ROW + 10, words, "note")


def draw(results: Sequence[Result]) -> str:
    """Of the large binaries, or of the small ones if there are no others."""
    shown = [result for name in (*report.LARGE, corpus.UNTARGETED) for result in results
             if result.name == name] or results
    panels = [*(panel(measure, shown) for measure in report.HEADLINES), legend()]
    step = HEADING + max(4, len(shown)) * ROW + GAP
    width, height = 2 * (MARGIN + PANEL_WIDTH), 2 * MARGIN + (len(panels) + 1) // 2 * step - GAP
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" role="img">',
             "<title>symlite beside its peers, as ratios measured in one run</title>",
             f"<style>{STYLE}</style>", '<rect class="ground" width="100%" height="100%" rx="6"/>']
    for index, parts in enumerate(panels):
        down, across = divmod(index, 2)
        lines += [f'<g transform="translate({MARGIN + across * PANEL_WIDTH} {MARGIN + down * step})">',
                  *parts, "</g>"]
    return "\n".join([*lines, "</svg>", ""])
