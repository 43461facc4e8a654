"""Draws the README's chart: each workload's rates as bars, with their ranges."""

from __future__ import annotations

import statistics
from collections.abc import Mapping

from gauge import Figures

TITLES = {"tpcb": "pgbench TPC-B", "inserts": "10-row inserts", "shop": "Shop"}
BARS = {
    "built-in, rows/s": ("Built-in, end to end", "#8c959f"),
    "Millrace end to end, rows/s": ("Millrace, end to end", "#0969da"),
    "Millrace apply alone, rows/s": ("Millrace, apply alone", "#0969da"),
    "Debezium capture alone, rows/s": ("Debezium, capture alone", "#8c959f"),
    "Millrace capture alone, rows/s": ("Millrace, capture alone", "#0969da"),
}
WIDTH, LEFT, LONGEST, LINE = 720, 190, 470, 20


def draw(results: Mapping[str, list[Figures]]) -> str:
    most = max(figures[label] for name in TITLES for figures in results[name] for label in BARS)
    shapes = [
        '<text x="12" y="22">Draining a backlog: thousands of row changes a second (median and range)</text>'
    ]
    y = 26
    for name, title in TITLES.items():
        y += LINE + 8
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{title}</text>')
        for label, (caption, colour) in BARS.items():
            y += LINE
            rates = [figures[label] for figures in results[name]]
            median = statistics.median(rates)
            low, middle, high = (
                round(LONGEST * rate / most) for rate in (min(rates), median, max(rates))
            )
            shapes += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{caption}</text>',
                f'<rect x="{LEFT}" y="{y - 12}" width="{middle}" height="15" fill="{colour}"/>',
                f'<path d="M{LEFT + low} {y - 4.5}H{LEFT + high}" stroke="#1f2328"/>',
                f'<text x="{LEFT + high + 6}" y="{y}">{median / 1000:.0f}</text>',
            ]
    size = f'width="{WIDTH}" height="{y + 16}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
