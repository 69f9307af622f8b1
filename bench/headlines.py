"""python -m bench.headlines: draws docs/headlines.svg from the tables of docs/performance.md."""

import math
import re
from pathlib import Path

from bench.chart import label, line, picture

DOCS = Path(__file__).parents[1] / "docs"
WIDTH, LEFT, RIGHT, TOP, PITCH = 720, 330, 660, 50, 26

# What the chart calls a row, and how the row starts.
ROWS = {
    "Export with its check": "| Export with its check |",
    "Open a model and answer once": "| Open plus first answer, from path |",
    "Classify a sentence, float32": "| sst2 | One sentence at a time |",
    "Classify a sentence, int8": "| sst2 | int8 | One sentence at a time |",
    "Embed a file of sentences, float32": "| minilm | File of sentences |",
    "Embed a file of sentences, int8": "| minilm | int8 | File of sentences |",
    "Continue a text with GPT-2, float32": "| gpt2, greedy, 64 tokens | float32 |",
    "Translate with T5, float32": "| t5-small, 4 beams, 32 tokens | float32 |",
    "Summarise with BART, float32": "| bart-large-cnn, 4 beams, 56 tokens | float32 |",
    "Summarise with BART, int8": "| bart-large-cnn, 4 beams, 56 tokens | int8 |",
}


def ratio_in(page: str, start: str) -> float:
    row = next(row for row in page.splitlines() if row.startswith(start))
    return float(re.findall(r"\| ([\d.]+)x \|", row)[0])


def bars(ratios: dict[str, float]) -> str:
    bottom, doublings = TOP + PITCH * len(ratios), math.ceil(math.log2(max(ratios.values())))

    def x_of(ratio: float) -> float:
        return LEFT + math.log2(ratio) / doublings * (RIGHT - LEFT)

    parts = [label(WIDTH / 2, 25, "How many times faster sard is than the fastest peer")]
    for tick in (2**power for power in range(doublings + 1)):
        parts += [line(x_of(tick), TOP, x_of(tick), bottom)]
        parts += [label(x_of(tick), bottom + 18, f"{tick}x")]
    for rank, (name, ratio) in enumerate(ratios.items()):
        y = TOP + PITCH * (rank + 0.5)
        parts += [line(LEFT, y, x_of(ratio), y, 'stroke="#1565c0" stroke-width="16"')]
        parts += [label(LEFT - 40, y + 4, name, "end")]
        parts += [label(max(x_of(ratio), LEFT) + 6, y + 4, f"{ratio:.1f}x", "start")]
    return picture(WIDTH, bottom + 30, parts)


if __name__ == "__main__":
    page = (DOCS / "performance.md").read_text()
    ratios = {name: ratio_in(page, start) for name, start in ROWS.items()}
    (DOCS / "headlines.svg").write_text(bars(ratios))
