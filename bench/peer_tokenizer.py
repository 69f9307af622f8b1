"""python peer_tokenizer.py LIBRARY TOKENIZER_JSON TEXTS

Loads a tokenizer and encodes lines that it has not seen, on one processor. Prints JSON: the seconds
of each part, and a checksum of the ids.
"""

import importlib
import json
import os
import sys
import time
import zlib
from pathlib import Path


def checksum(rows: list[list[int]]) -> int:
    return zlib.crc32(json.dumps(rows).encode())


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    library, path = importlib.import_module(sys.argv[1]), sys.argv[2]
    texts = Path(sys.argv[3]).read_text(encoding="utf-8").splitlines()
    importlib.import_module("numpy")  # or a library's first call would wait for it
    start = time.perf_counter()
    if sys.argv[1] == "tokie":
        tokenizer = library.Tokenizer.open(path)
        tokenizer.threads(1)
        encode = tokenizer.batch
    elif hasattr(library, "CompiledTokenizer"):
        tokenizer = library.Tokenizer.from_file(path).compile()
        encode = tokenizer.encode_batch
    else:
        tokenizer = library.Tokenizer.from_file(path)
        encode = tokenizer.encode_batch_fast
    loaded = time.perf_counter()
    _kept = encode(texts)
    times = {"load": loaded - start, "encode": time.perf_counter() - loaded}
    if sys.argv[1] == "tokie":
        rows = [tokenizer.encode(text) for text in texts]  # it adds no special tokens
    else:
        rows = [each.ids for each in tokenizer.encode_batch(texts, add_special_tokens=False)]
    print(json.dumps(times | {"checksum": checksum([list(map(int, row)) for row in rows])}))


if __name__ == "__main__":
    main()
