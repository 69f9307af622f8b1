"""Times Optimum's generate() once for each line of input. The argument is the job, as JSON."""

import importlib
import json
import sys
import time

import onnxruntime
import torch

if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    torch.set_num_threads(1)  # or its idle threads compete with ONNX Runtime's
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    kind = importlib.import_module("optimum.onnxruntime").ORTModelForSeq2SeqLM
    model = kind.from_pretrained(job["folder"], session_options=options)
    ids = torch.tensor([job["ids"]])
    for _ in sys.stdin:
        start = time.perf_counter()
        model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **job["settings"])
        print(time.perf_counter() - start, flush=True)
