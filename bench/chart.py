"""The results as an SVG chart that reads on light and dark pages."""

from xml.sax.saxutils import escape

from results import Contest, Entry, Results
from table import rounded

WIDTH = 760
BARS_LEFT = 190
BARS_WIDTH = 420
ROW = 20
# A bar this many times Covey's fills the width. A longer one is cut, so that the close ones can be compared.
MOST_TIMES_COVEY = 12
# Each has a contrast of at least 3.5 with both white and near-black.
TEXT, COVEY_BAR, RIVAL_BAR = "#777f89", "#2f7de1", "#777f89"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'


def bar(entry: Entry, y: int, covey: Entry, full_seconds: float) -> list[str]:
    def x_of(seconds: float) -> float:
        return BARS_LEFT + BARS_WIDTH * min(1, seconds / full_seconds)

    end = x_of(entry.median)
    low, high = map(x_of, entry.spread)
    paint = f'fill="{RIVAL_BAR}" fill-opacity="0.55"' if entry.is_rival else f'fill="{COVEY_BAR}"'
    style = "" if entry.is_rival else f'fill="{COVEY_BAR}" font-weight="bold"'
    tip = "l8 7l-8 7" if entry.median > full_seconds else "v14"
    label = f"{rounded(entry.median * 1e3)} ms"
    if entry is not covey:
        label += f", {rounded(entry.median / covey.median)}x"
    return [
        text(BARS_LEFT - 8, y + 12, entry.contestant, f'text-anchor="end" {style}'),
        f'<path d="M{BARS_LEFT} {y}H{end:.1f}{tip}H{BARS_LEFT}z" {paint}/>',
        f'<path d="M{low:.1f} {y + 7}H{high:.1f}" stroke="{TEXT}" stroke-width="2"/>',
        text(high + 12, y + 12, label, style),
    ]


def panel(contest: Contest, covey: Entry, top: int) -> list[str]:
    entries = sorted(contest.measured, key=lambda entry: entry.median)
    full_seconds = min(max(entry.spread[1] for entry in entries), MOST_TIMES_COVEY * covey.median)
    shapes = [text(8, top + 12, contest.workload, 'font-weight="bold"')]
    for row, entry in enumerate(entries, 1):
        shapes += bar(entry, top + row * ROW, covey, full_seconds)
    if contest.floor_seconds is None:
        return shapes
    x = BARS_LEFT + BARS_WIDTH * min(1, contest.floor_seconds / full_seconds)
    line = f"M{x:.1f} {top + ROW - 4}v{len(entries) * ROW + 2}"
    return [
        *shapes,
        f'<path d="{line}" stroke="#c4690c" stroke-width="1.5" stroke-dasharray="3 2"/>',
        text(x, top + 12, "floor", 'fill="#c4690c" font-size="11" text-anchor="middle"'),
    ]


def render_chart(results: Results) -> str:
    title = f"Time for a round or an evaluation on {results.machine.title}"
    shapes = [
        text(8, 18, title, 'font-size="15" font-weight="bold"'),
        text(8, 36, "Shorter is faster. Each workload has its own scale; a pointed bar runs past it."),
    ]
    top = 50
    for contest in results.contests:
        if contest.covey:
            shapes += panel(contest, contest.covey, top)
            top += (len(contest.measured) + 1) * ROW + 10
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" viewBox="0 0 {WIDTH} {top}" '
        f'role="img" font-family="sans-serif" font-size="13" fill="{TEXT}">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *shapes, "</svg>"]) + "\n"
