"""The parts of a chart as SVG, and the scatter plot of speed against error."""

import math

from bench.contest import is_sard

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 400, 70, 690, 50, 340
DECADES = range(-4, 1)  # of the error


def label(x: float, y: float, words: str, anchor: str = "middle", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{extra}>{words}</text>'


def line(x1: float, y1: float, x2: float, y2: float, style: str = 'stroke="#ddd"') -> str:
    return f'<line x1="{x1:.0f}" y1="{y1:.0f}" x2="{x2:.0f}" y2="{y2:.0f}" {style}/>'


def picture(width: int, height: int, parts: list[str]) -> str:
    size = f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13"'
    ground = f'<rect width="{width}" height="{height}" fill="white"/>'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', ground, *parts, "</svg>\n"]
    )


def speed_against_error(title: str, points: dict[str, tuple[float, float]], exact: float) -> str:
    """Each point is an error and a rate. `exact` is the rate in float32."""
    step: int = 10 ** math.floor(math.log10(max(rate for _, rate in points.values()) / 2))
    highest = step * math.ceil(1.1 * max(rate for _, rate in points.values()) / step)

    def x_of(error: float) -> float:
        share = (max(math.log10(error), DECADES[0]) - DECADES[0]) / (len(DECADES) - 1)
        return LEFT + share * (RIGHT - LEFT)

    def y_of(rate: float) -> float:
        return BOTTOM - rate / highest * (BOTTOM - TOP)

    parts = [label(WIDTH / 2, 25, title)]
    for decade in DECADES:
        x = x_of(10**decade)
        parts += [line(x, TOP, x, BOTTOM), label(x, BOTTOM + 18, f"{10 ** (decade + 2):g}%")]
    for tick in range(0, highest + 1, step * (2 if highest > 10 * step else 1)):
        y = y_of(tick)
        parts += [line(LEFT, y, RIGHT, y), label(LEFT - 8, y + 4, str(tick), "end")]
    parts += [
        label(WIDTH / 2, HEIGHT - 15, "Relative error against float32 (less is better)"),
        label(-(TOP + BOTTOM) / 2, 22, "Texts a second", extra=' transform="rotate(-90)"'),
        line(LEFT, y_of(exact), RIGHT, y_of(exact), 'stroke="#1565c0" stroke-dasharray="5"'),
        label(RIGHT - 5, y_of(exact) + 16, "sard float32", "end"),
    ]
    for rank, (name, (error, rate)) in enumerate(sorted(points.items(), key=lambda p: p[1])):
        x, y, colour = x_of(error), y_of(rate), "#1565c0" if is_sard(name) else "#b45309"
        anchor = "end" if x > RIGHT - 50 else "middle"
        parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="5" fill="{colour}"/>')
        parts.append(label(x, y + (20 if rank % 2 else -10), name, anchor))
    return picture(WIDTH, HEIGHT, parts)
