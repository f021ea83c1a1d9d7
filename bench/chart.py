"""A comparison's medians as bars, in an SVG that reads on a light page or a dark one."""

from html import escape

from verdict import Figure

WIDTH = 640
NAME_WIDTH = 110
LONGEST_BAR = 400
ROW = 18
STYLE = (
    "text{font:12px sans-serif;fill:#768390}.label{font-weight:600}"
    "rect{fill:#9aa5b1}.candidate{fill:#1f7ae0}"
)


def draw(figures: list[Figure], caption: str) -> str:
    """Each figure has its own scale, from zero."""
    parts = []
    y = 0
    for figure in figures:
        y += ROW
        parts.append(f'<text class="label" y="{y - 4}">{escape(figure.label)}</text>')
        fastest = max(series.p50 for series in [figure.candidate, *figure.baselines])
        for series in [figure.candidate, *figure.baselines]:
            length = LONGEST_BAR * series.p50 / fastest
            kind = ' class="candidate"' if series is figure.candidate else ""
            parts += [
                f'<text y="{y + 12}">{escape(series.name)}</text>',
                f'<rect{kind} x="{NAME_WIDTH}" y="{y + 1}" width="{length:.1f}" height="14"/>',
                f'<text x="{NAME_WIDTH + length + 6:.1f}" y="{y + 12}">'
                f"{series.p50:,.1f} tokens/s</text>",
            ]
            y += ROW
        y += ROW // 2
    parts.append(f'<text y="{y + 12}">{escape(caption)}</text>')
    size = f'width="{WIDTH}" height="{y + ROW}" viewBox="0 0 {WIDTH} {y + ROW}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">'
    title = "<title>Median tokens a second</title>"
    return "\n".join([opening, title, f"<style>{STYLE}</style>", *parts, "</svg>\n"])
