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
    start = time.perf_counter()
    if sys.argv[1] == "tokie":
        tokenizer = library.Tokenizer.from_json(path)
        encode = tokenizer.encode_batch_flat
    elif hasattr(library, "CompiledTokenizer"):
        tokenizer = library.Tokenizer.from_file(path).compile()
        encode = tokenizer.encode_batch
    else:
        tokenizer = library.Tokenizer.from_file(path)
        encode = tokenizer.encode_batch_fast
    loaded = time.perf_counter()
    _kept = encode(texts)
    times = {"load": loaded - start, "encode": time.perf_counter() - loaded}
    rows = [list(map(int, encoding.ids)) for encoding in tokenizer.encode_batch(texts)]
    print(json.dumps(times | {"checksum": checksum(rows)}))


if __name__ == "__main__":
    main()
