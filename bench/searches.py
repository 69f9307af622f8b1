"""Generation on inputs that nothing was tuned to: long prompts, and other counts of beams."""

from bench import corpus
from bench.generation import GPT2, Work, into_german, run_works


def long_prompt() -> list[str]:
    return [" ".join(corpus.documents(20)[10:])[:3600]]


WORKS = [
    Work("gpt2, a prompt of about 900 tokens, 16 more", GPT2, long_prompt, 1, 16),
    *(
        Work(f"t5-small, beams: {beams}, 32 tokens", "google-t5/t5-small", into_german, beams, 32)
        for beams in (1, 2, 7, 12)
    ),
]


def run(rounds: int, only: str) -> None:
    run_works("Other searches, per request", WORKS, ["float32", "int8"], rounds, only)
