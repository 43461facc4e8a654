"""Draws the README's chart: each workload's rates as bars, with their ranges."""

from __future__ import annotations

import statistics
from collections.abc import Mapping

from gauge import Figures

TITLES = {"tpcb": "pgbench TPC-B", "inserts": "10-row inserts", "shop": "Shop"}
BARS = {
    "built-in, rows/s": ("Built-in replication", "#8c959f"),
    "format 1, rows/s": ("Millrace, Kafka, format 1", "#0969da"),
    "format 2, rows/s": ("Millrace, Kafka, format 2", "#0969da"),
    "no broker, rows/s": ("Millrace, no broker", "#0969da"),
    "Debezium's capture, rows/s": ("Debezium, only to Kafka", "#8c959f"),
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
