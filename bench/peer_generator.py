"""A peer that generates, in its own environment: python peer_generator.py JOB

JOB is JSON. For each line of input it generates once from each list of ids, and prints the mean
seconds and the new tokens.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Generate = Callable[[list[int]], list[int]]
Job = dict[str, Any]


def with_transformers_loop(model: Any, job: Job) -> Generate:
    import torch

    torch.set_num_threads(1)  # its idle threads would fight the engine's

    def generate(ids: list[int]) -> list[int]:
        prompt = torch.tensor([ids])
        output = model.generate(prompt, attention_mask=torch.ones_like(prompt), **job["settings"])
        return list(output[0, 1 if model.config.is_encoder_decoder else len(ids) :].tolist())

    return generate


def session_options(job: Job) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job["threads"]
    options.log_severity_level = 3
    return options


def optimum(job: Job) -> Generate:
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForSeq2SeqLM
    from transformers import AutoConfig

    has_encoder = AutoConfig.from_pretrained(job["path"]).is_encoder_decoder
    kind = ORTModelForSeq2SeqLM if has_encoder else ORTModelForCausalLM
    model = kind.from_pretrained(job["path"], session_options=session_options(job))
    return with_transformers_loop(model, job)


def beam_search(job: Job) -> Generate:
    import onnxruntime

    session = onnxruntime.InferenceSession(job["path"], session_options(job))
    length, beams = 1 + job["settings"]["max_new_tokens"], job["settings"]["num_beams"]
    counts = {"max_length": length, "min_length": length, "num_beams": beams}
    fixed: dict[str, Any] = {name: np.array([count], np.int32) for name, count in counts.items()}
    fixed["num_return_sequences"] = np.ones(1, np.int32)
    fixed["length_penalty"] = fixed["repetition_penalty"] = np.ones(1, np.float32)

    def generate(ids: list[int]) -> list[int]:
        sequences = session.run(None, fixed | {"input_ids": np.array([ids], np.int32)})[0]
        return list(sequences[0, 0, 1:].tolist())

    return generate


def openvino_settings(job: Job) -> Job:
    settings = {"INFERENCE_NUM_THREADS": job["threads"], "INFERENCE_PRECISION_HINT": job["hint"]}
    return settings | ({"KV_CACHE_PRECISION": "f32"} if job["precision"] == "float32" else {})


def openvino(job: Job) -> Generate:
    from optimum.intel import OVModelForSeq2SeqLM

    settings = openvino_settings(job) | {"CACHE_DIR": ""}
    model = OVModelForSeq2SeqLM.from_pretrained(job["path"], ov_config=settings)
    return with_transformers_loop(model, job)


def openvino_genai(job: Job) -> Generate:
    import openvino_genai
    from openvino import Tensor

    settings = openvino_settings(job) | {"ATTENTION_BACKEND": "SDPA"}
    pipeline = openvino_genai.LLMPipeline(job["path"], "CPU", **settings)
    lengths = {"max_new_tokens": job["settings"]["max_new_tokens"], "ignore_eos": True}
    return lambda ids: list(pipeline.generate(Tensor(np.array([ids])), **lengths).tokens[0])


def ctranslate(job: Job) -> Generate:
    import ctranslate2

    listed = next(Path(job["path"]).glob("*vocabulary.json"))
    words, has_encoder = json.loads(listed.read_text()), listed.name != "vocabulary.json"
    numbers = {word: number for number, word in enumerate(words)}
    kind = ctranslate2.Translator if has_encoder else ctranslate2.Generator
    engine = kind(job["path"], compute_type=job["precision"], intra_threads=job["threads"])
    settings = job["settings"]
    shared = {
        "beam_size": settings["num_beams"],
        "no_repeat_ngram_size": settings.get("no_repeat_ngram_size", 0),
    }

    def generate(ids: list[int]) -> list[int]:
        tokens, count = [[words[number] for number in ids]], settings["max_new_tokens"]
        if has_encoder:
            lengths = {"min_decoding_length": count, "max_decoding_length": count}
            best = engine.translate_batch(tokens, **shared, **lengths)[0].hypotheses[0]
            return [numbers[word] for word in best]
        lengths = {"min_length": count, "max_length": count, "include_prompt_in_result": False}
        return list(engine.generate_batch(tokens, **shared, **lengths)[0].sequences_ids[0])

    return generate


def llama(job: Job) -> Generate:
    sys.path.append(job["package"])
    os.environ["LLAMA_CPP_LIB_PATH"] = f"{job['package']}/vendor/llama.cpp/build/bin"
    import llama_cpp

    threads = {"n_threads": job["threads"], "n_threads_batch": job["threads"]}
    model = llama_cpp.Llama(job["path"], n_ctx=0, flash_attn=job["flash"], verbose=False, **threads)

    def generate(ids: list[int]) -> list[int]:
        model.reset()
        written: list[int] = []
        for _ in range(job["settings"]["max_new_tokens"]):
            model.eval(written[-1:] or ids)
            logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            written.append(int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax()))
        return written

    return generate


def main() -> None:
    job = json.loads(sys.argv[1])
    replies, sys.stdout = sys.stdout, sys.stderr  # the peers print as they please
    engines = optimum, beam_search, openvino, openvino_genai, ctranslate, llama
    generate = {engine.__name__: engine for engine in engines}[job["engine"]](job)
    for _ in sys.stdin:
        start = time.perf_counter()
        outputs = [generate(ids) for ids in job["prompts"]]
        seconds = (time.perf_counter() - start) / len(outputs)
        print(json.dumps({"seconds": seconds, "outputs": outputs}), file=replies, flush=True)


main()
