"""A peer that generates, in its own environment: python peer_generator.py JOB

JOB is JSON. For each line of input it generates once from each list of ids, and prints the mean
seconds and the new tokens.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

Generate = Callable[[list[int]], list[int]]


def with_transformers_loop(model: Any, job: dict[str, Any]) -> Generate:
    def generate(ids: list[int]) -> list[int]:
        prompt = torch.tensor([ids])
        output = model.generate(prompt, attention_mask=torch.ones_like(prompt), **job["settings"])
        return list(output[0, 1 if model.config.is_encoder_decoder else len(ids) :].tolist())

    return generate


def optimum(job: dict[str, Any], has_encoder: bool) -> Generate:
    import onnxruntime
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    kind = ORTModelForSeq2SeqLM if has_encoder else ORTModelForCausalLM
    return with_transformers_loop(kind.from_pretrained(job["model"], session_options=options), job)


def openvino(job: dict[str, Any], has_encoder: bool) -> Generate:
    from optimum.intel import OVModelForCausalLM, OVModelForSeq2SeqLM

    kind = OVModelForSeq2SeqLM if has_encoder else OVModelForCausalLM
    folder = Path(job["folder"])
    if not folder.exists():
        options = {"export": True, "compile": False, "load_in_8bit": job["int8"]}
        kind.from_pretrained(job["model"], **options).save_pretrained(folder)
    settings = {"INFERENCE_NUM_THREADS": job["threads"], "CACHE_DIR": ""}
    if not job["int8"]:
        settings |= {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
    return with_transformers_loop(kind.from_pretrained(folder, ov_config=settings), job)


def ctranslate(job: dict[str, Any], has_encoder: bool) -> Generate:
    import ctranslate2

    if not Path(job["folder"]).exists():
        ctranslate2.converters.TransformersConverter(job["model"]).convert(job["folder"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])
    kind = ctranslate2.Translator if has_encoder else ctranslate2.Generator
    compute_type = "int8" if job["int8"] else "float32"
    engine = kind(job["folder"], compute_type=compute_type, intra_threads=job["threads"])
    settings = job["settings"]
    shared = {
        "beam_size": settings["num_beams"],
        "no_repeat_ngram_size": settings.get("no_repeat_ngram_size", 0),
    }

    def generate(ids: list[int]) -> list[int]:
        tokens, count = [tokenizer.convert_ids_to_tokens(ids)], settings["max_new_tokens"]
        if has_encoder:
            lengths = {"min_decoding_length": count, "max_decoding_length": count}
            best = engine.translate_batch(tokens, **shared, **lengths)[0].hypotheses[0]
            return list(tokenizer.convert_tokens_to_ids(best))
        lengths = {"min_length": count, "max_length": count, "include_prompt_in_result": False}
        return list(engine.generate_batch(tokens, **shared, **lengths)[0].sequences_ids[0])

    return generate


def main() -> None:
    job = json.loads(sys.argv[1])
    replies, sys.stdout = sys.stdout, sys.stderr  # the peers print as they please
    torch.set_num_threads(1)  # its idle threads would fight the engine's
    has_encoder = transformers.AutoConfig.from_pretrained(job["model"]).is_encoder_decoder
    engines = {"Optimum": optimum, "OV": openvino, "CT2": ctranslate}
    generate = engines[job["engine"]](job, has_encoder)
    for _ in sys.stdin:
        start = time.perf_counter()
        outputs = [generate(ids) for ids in job["prompts"]]
        seconds = (time.perf_counter() - start) / len(outputs)
        print(json.dumps({"seconds": seconds, "outputs": outputs}), file=replies, flush=True)


main()
