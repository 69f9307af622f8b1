"""Writes small valid inputs into FOLDER/TARGET, for the fuzzers to start from."""

import hashlib
import io
import json
import lzma
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.common import FIXTURES, sard
from support.library import supported_operators
from support.node_cases import node_cases

WEIGHTS = FIXTURES / "weight_formats"
TEXT = "I don't  think the café's, 你好 is ﬁne . Привет <mask> [MASK] covid-19 😀</s>".encode()


def folder(head, files):
    """The form that write_folder, in folder.c, takes apart."""
    return head + b"".join(b"\n==> %s <==\n%s" % (name.encode(), files[name]) for name in files)


def read_files(root, *patterns):
    paths = sorted(path for pattern in patterns for path in root.glob(pattern))
    return {str(path.relative_to(root)): compact(path) for path in paths}


def compact(path):
    if path.suffix != ".json":
        return path.read_bytes()
    value = json.loads(path.read_bytes())
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def node_models():
    """Each operator's smallest cases, with their inputs as defaults or as constants."""
    known = {name for _, name in supported_operators()}
    by_operators = {}
    for case in node_cases().values():
        model = onnx.ModelProto()
        model.CopyFrom(case.model)
        operators = frozenset(node.op_type for node in model.graph.node)
        if not operators <= known:
            continue
        for port, value in zip(model.graph.input, case.data_sets[0][0], strict=False):
            if isinstance(value, np.ndarray | np.generic):
                model.graph.initializer.append(numpy_helper.from_array(value, port.name))
        model.producer_name = model.graph.name = ""
        for output in model.graph.output:
            output.ClearField("type")
        if model.ByteSize() < 4000:
            by_operators.setdefault(operators, []).append(model)
    for operators, models in by_operators.items():
        step = -(-len(models) // (10 if len(operators) == 1 else 1))
        for model in models[::step]:
            yield model.SerializeToString()
        del models[0].graph.input[:]
        yield models[0].SerializeToString()


def onnx_seeds():
    yield from node_models()
    yield (FIXTURES / "onnx" / "everything.onnx").read_bytes()
    external = onnx.load(FIXTURES / "onnx" / "everything.onnx")
    for weight in external.graph.initializer:
        if weight.raw_data:
            onnx.external_data_helper.set_external_data(weight, "data", 8, len(weight.raw_data))
            weight.ClearField("raw_data")
    yield external.SerializeToString()
    for name in "dynamo-23-bert", "int8-bert", "optimum-O2-bert", "optimum-eager-O2-bert":
        yield lzma.decompress((FIXTURES / "foreign" / f"{name}.onnx.xz").read_bytes())
    yield (FIXTURES / "format-1.onnx").read_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        for flags in [], ["--search", "--text"]:
            sard("export", FIXTURES / "generators" / "gpt2-lm", path, "--threads", 1, *flags)
            yield path.read_bytes()


def safetensors_seeds():
    yield (WEIGHTS / "views" / "copies.safetensors").read_bytes()
    small = (FIXTURES / "models/sentence-dense/3_LayerNorm/model.safetensors").read_bytes()
    yield small
    yield small.replace(b"norm.weight", b"LayerNorm.gamma").replace(b"    ", b"", 1)
    index = b'{"metadata":{"total_size":1},"weight_map":{"norm.bias":"a","norm.weight":"b"}}'
    yield folder(index, {"a": small, "b": small})


def pickle_seeds():
    for path in (WEIGHTS / "views").glob("*.pt"):
        yield path.read_bytes()


def keras_seeds():
    for path in (WEIGHTS / "keras-shards").glob("*.h5"):
        yield path.read_bytes()
    yield (WEIGHTS / "keras" / "tf_model.h5").read_bytes()


def npy_seeds():
    numbers = np.arange(6).reshape(2, 3)
    arrays = [numbers.astype(kind) for kind in ("<f4", ">i8", "f2", "?", ">c8", "S3", ">U2")]
    arrays += [np.asfortranarray(numbers), np.array(["é😀"]), np.float64(1), np.zeros((0, 2))]
    for array in arrays:
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()
    for save in np.savez, np.savez_compressed:
        save(file := io.BytesIO(), a=arrays[0], b=arrays[6])
        yield file.getvalue()


def tokenizer_seeds():
    for root in (FIXTURES / "tokenizers").iterdir():
        files = read_files(root, "*")
        del files["expected.json"]
        whole = files.pop("reference.json")
        yield folder(TEXT, files)
        yield folder(TEXT, {"tokenizer.json": whole})
    for name in "models/bert-base", "models/roberta-base", "generators/t5-lm", "generators/gpt2-lm":
        yield folder(TEXT, read_files(FIXTURES / name, "config.json", "tokenizer*.json"))


def config_seeds():
    for root in [*(FIXTURES / "models").iterdir(), *(FIXTURES / "generators").iterdir()]:
        files = read_files(root, "**/*config*.json", "modules.json", "*_*/model.safetensors")
        del files["tokenizer_config.json"]
        name = str(root.relative_to(FIXTURES)).encode()
        yield folder(name, files)
        if "generation_config.json" not in files:
            continue
        common = {"repetition_penalty": 1.2, "no_repeat_ngram_size": 2, "min_new_tokens": 1}
        beams = {"num_beams": 2, "length_penalty": 2.0, "early_stopping": True, "min_length": 2}
        sampling = {"do_sample": True, "top_k": 5, "top_p": 0.9, "temperature": 0.7}
        for settings in beams, sampling, {"eos_token_id": [1, 2], "forced_bos_token_id": 3}:
            merged = json.loads(files["generation_config.json"]) | common | settings
            yield folder(name, files | {"generation_config.json": json.dumps(merged).encode()})


def records_seeds():
    yield b"one\n\ntwo \xc3\xa9\r\n"
    yield b'id,text,pair\n1,"a ""b""\nc",d\n\n2,5" nails,\n'
    yield b"\xef\xbb\xbfA title\r\n\r\nText; PAIR;\r\na; b;\r\n"
    yield b"text\tpair\ra\tb\r"
    yield b"text\na, b\n"
    yield b'{"text": "a\\u0000\\ud83d\\ude00", "pair": "\\n", "n": [{}]}\n\n{"Text":"","pair":""}'


if __name__ == "__main__":
    for name, seeds in list(globals().items()):
        if name.endswith("_seeds"):
            corpus = Path(sys.argv[1], name.removesuffix("_seeds"))
            corpus.mkdir(parents=True, exist_ok=True)
            for seed in seeds():
                (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
