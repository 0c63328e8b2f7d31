"""Draws the results of compare.py as an SVG chart: each engine's speed, with the fastest peer's as 1."""

import argparse
import math
import re
from pathlib import Path
from xml.sax.saxutils import escape

from results import NARROW, OURS, PEERS, Results, Row

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 160, 145, 114, 26
COLOURS = {OURS: "#8fbce6", "onnxruntime": "#333333", "openvino": "#d55e00", "ncnn": "#00805c"}
NARROW_COLOURS = dict(zip(NARROW, ("#e69f00", "#333333", "#d55e00", "#0b5cad"), strict=True))
# Shapes as well as colours tell the peers apart.
MARKS = {
    "onnxruntime": "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "openvino": "m0-5l5 5-5 5-5-5z",
    "ncnn": "m0-5l5 9h-10z",
    OURS: "m-4-4h8v8h-8z",
}


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4.5:.1f}" {attributes}>{escape(content)}</text>'


def bar(x: float, y: float, length: float) -> str:
    return f'<rect x="{x:.1f}" y="{y - 8}" width="{length:.1f}" height="16" fill="{COLOURS[OURS]}"/>'


def mark(peer: str, x: float, y: float) -> str:
    if peer in NARROW:  # hollow
        shape = MARKS[re.split("[-:]", peer)[0]]
        return (
            f'<path d="M{x:.1f} {y}{shape}" fill="none" stroke="{NARROW_COLOURS[peer]}" stroke-width="1.5"/>'
        )
    return f'<path d="M{x:.1f} {y}{MARKS[peer]}" fill="{COLOURS[peer]}" stroke="white" stroke-width="0.7"/>'


def legend(results: Results) -> list[str]:
    parts = [bar(LEFT, 68, 16), text(LEFT + 22, 68, OURS)]
    x = LEFT + 120
    for peer in results.versions:
        parts += [mark(peer, x, 68), text(x + 10, 68, PEERS[peer])]
        x += 40 + 7 * len(PEERS[peer])
    x = LEFT + 8
    for engine in results.narrow():
        parts += [mark(engine, x, 90), text(x + 10, 90, NARROW[engine])]
        x += 30 + 7 * len(NARROW[engine])
    return parts


def network(row: Row, speed_up: float, y: int, scale: float) -> list[str]:
    fastest_peer = speed_up * row.ms[OURS]
    return [
        text(LEFT - 10, y, row.network, 'text-anchor="end"'),
        bar(LEFT, y, speed_up * scale),
        *(mark(peer, LEFT + fastest_peer / ms * scale, y) for peer, ms in row.ms.items() if peer != OURS),
        text(WIDTH - 90, y, f"{speed_up:.2f}x", 'text-anchor="end" font-weight="bold"'),
        text(WIDTH - 16, y, f"{row.ms[OURS]:.2f} ms", 'text-anchor="end" fill="#666"'),
    ]


def chart(results: Results) -> str:
    mean = results.mean_speed_up()
    if mean is None:
        raise SystemExit("no network was timed with both graph_tune and a peer")
    rows = sorted(
        ((ratio, row) for row in results.rows if (ratio := row.speed_up())), key=lambda pair: -pair[0]
    )
    fastest = max(ratio * row.ms[OURS] / min(row.ms.values()) for ratio, row in rows)
    halves = max(2, math.ceil(2 * fastest))
    scale = (WIDTH - LEFT - RIGHT) / (halves / 2)
    bottom = TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 32}" width="{WIDTH}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" rx="6" fill="white"/>',
        text(
            16,
            22,
            f"Speed against the fastest peer in fp32: {mean:.2f}x (geometric mean)",
            'font-size="17" font-weight="bold"',
        ),
        text(16, 44, results.setting(), 'fill="#666"'),
        *legend(results),
    ]
    for half in range(halves + 1):
        x = LEFT + half / 2 * scale
        parts.append(f'<path d="M{x:.1f} {TOP - 4}V{bottom}" stroke="{"#666" if half == 2 else "#e4e4e4"}"/>')
        parts.append(text(x, bottom + 12, f"{half / 2:g}x", 'text-anchor="middle" fill="#666"'))
    for i, (ratio, row) in enumerate(rows):
        parts += network(row, ratio, TOP + ROW * i + ROW // 2, scale)
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="written by compare.py --results")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the SVG file")
    arguments = parser.parse_args()
    arguments.output.write_text(chart(Results.load(arguments.results)), encoding="utf-8")


if __name__ == "__main__":
    main()
