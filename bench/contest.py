"""Alternating contestants, and printing what they took."""

import time
from collections.abc import Callable, Mapping, Sequence

# Does the work once and returns the seconds that count.
Contestant = Callable[[], float]

# Long enough for any engine's threads to stop spinning.
IDLE_SECONDS = 0.25


def timed(work: Callable[[], object], items: int = 1, repeats: int = 1) -> Contestant:
    """The best of some repeats, for each of the items that the work covers."""

    def once() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / items

    return lambda: min(once() for _ in range(repeats))


def best_times(contestants: Mapping[str, Contestant], rounds: int) -> dict[str, float]:
    """The best of several rounds. Peers far behind the best peer drop out on the way."""
    best = dict.fromkeys(contestants, float("inf"))
    for finished in range(rounds):
        leader = min((best[name] for name in best if not is_sard(name)), default=0)
        for name, contestant in contestants.items():
            if is_sard(name) or best[name] <= (1.15 if finished > 1 else 1.5) * leader:
                time.sleep(IDLE_SECONDS)
                best[name] = min(best[name], contestant())
    return best


def is_sard(name: str) -> bool:
    return name.startswith("sard")


def fastest_peer(times: Mapping[str, float]) -> str:
    return min((name for name in times if not is_sard(name)), key=times.__getitem__)


def milliseconds(seconds: float) -> str:
    value = seconds * 1e3
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(times: Mapping[str, float], ours: str = "sard") -> str:
    return f"{times[fastest_peer(times)] / times[ours]:.2f}x"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print("|" + "---|" * len(columns))


def verdict(times: Mapping[str, float]) -> list[str]:
    """The cells under VERDICT_COLUMNS."""
    peer = fastest_peer(times)
    return [milliseconds(times["sard"]), f"{milliseconds(times[peer])} {peer}", ratio(times)]


VERDICT_COLUMNS = ["sard, ms", "Fastest peer, ms", "Ratio"]
