"""The limits of docs/limits.md, each passed by a file, with memory capped at 1 GB."""

import json
import re
import resource
import shutil
import struct
import subprocess

import pytest
from onnx import AttributeProto, helper, parser
from support.common import BUILD, FIXTURES
from support.graphs import field, floats, make_model

TOKENIZERS = FIXTURES / "tokenizers"
HANG_SECONDS = 15


def capped(*words, status=1, memory=10**9):
    """What the command prints. The cap on processor time only ends a hang."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (HANG_SECONDS, HANG_SECONDS))
        resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))

    command = [BUILD / "sard", *map(str, words), "--threads", "1"]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert process.returncode == status, process.stderr
    assert status == 0 or process.stderr.count("\n") == 1
    return process.stderr if status else process.stdout


def assert_refused(tmp_path, fixture, files, words, *command):
    """The files replace or join those of a copy of the fixture, which the command is given."""
    folder = tmp_path / "model"
    shutil.copytree(FIXTURES / fixture, folder) if fixture else folder.mkdir()
    for name, contents in files.items():
        if isinstance(contents, dict):
            old = json.loads((folder / name).read_text()) if (folder / name).exists() else {}
            contents = json.dumps(old | contents).encode()
        (folder / name).write_bytes(contents)
    command = [str(word).replace("{}", str(folder)) for word in command]
    assert words in capped(*command)


def cases(table):
    """Each is built when its test runs, since some are large."""
    return pytest.mark.parametrize(("words", "build"), table.items(), ids=list(table))


# ---- ONNX


def encoded(graph=b"", nodes=(), **options):
    """A model from x to y, with more of its graph as bytes."""
    model = make_model(nodes, [floats("x")], [floats("y")], **options)
    graph += model.graph.SerializeToString()
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


def node(op_type, *parts):
    return field(1, field(4, op_type) + b"".join(parts))


def nested(depth):
    graph = b""
    attribute = AttributeProto(name="body", type=AttributeProto.GRAPH).SerializeToString()
    for _ in range(depth):
        graph = node(b"If", field(5, attribute + field(6, graph)))
    return graph


def calls(depth, body):
    """Functions that each call the next. body(call) gives the nodes of one."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]

    def call(level):
        if level == depth:
            return lambda x, y: helper.make_node("Relu", [x], [y])
        return lambda x, y: helper.make_node(f"F{level}", [x], [y], domain="local")

    functions = [
        helper.make_function("local", f"F{level}", ["x"], ["y"], body(call(level + 1)), opsets)
        for level in range(depth)
    ]
    return encoded(nodes=[call(0)("x", "y")], functions=functions)


def repeated(op_type, **attributes):
    """One node, which inlining would copy 65,536 times."""

    def body(call):
        first, second = call("x", "t"), call("t", "y")
        is_last = first.op_type == "Relu"
        return [helper.make_node(op_type, ["x"], ["t"], **attributes) if is_last else first, second]

    return calls(17, body)


def inside_if(call):
    then = helper.make_graph([call("x", "t")], "then", [], [floats("t")])
    other = helper.make_graph([helper.make_node("Neg", ["x"], ["e"])], "else", [], [floats("e")])
    return [helper.make_node("If", ["x"], ["y"], then_branch=then, else_branch=other)]


def text_model(body):
    header = '<ir_version: 10, opset_import: ["": 21]> main (float x) => (float y)'
    return parser.parse_model(f"{header} {{ {body} }}").SerializeToString()


def filled(*shape):
    sizes = ", ".join(map(str, shape))
    return text_model(f"s = Constant <value_ints = [{sizes}]> () \n y = ConstantOfShape (s)")


ONNX = {
    "more than 4194304 nodes": lambda: encoded(field(1, b"") * (2**22 + 1)),
    "nest more than 32 deep": lambda: encoded(nested(5000)),
    "more than 32 deep": lambda: calls(40, inside_if),
    "more than 1048576 inputs": lambda: encoded(node(b"Sum", field(1, b"x") * (2**20 + 1))),
    "more than 65536 inputs": lambda: encoded(field(11, field(1, b"a")) * 2**16),
    "256 attributes": lambda: encoded(node(b"Relu", field(5, b"") * 257)),
    "more than 256 opsets": lambda: (
        encoded() + b"".join(field(8, field(1, b"d%d" % i) + b"\x10\1") for i in range(256))
    ),
    "more than 64 deep": lambda: calls(65, lambda call: [call("x", "y")]),
    "too large": lambda: calls(50, lambda call: [call("x", "t"), call("t", "y")]),
    "grows too large": lambda: repeated("Relu", note="a" * 500_000),
    "graph grows too large": lambda: repeated("R" * 500_000),
    "the limit is 8": lambda: filled(*[1] * 9),
    "limit of 1 TiB": lambda: filled(2**20, 2**20),
    "out of memory": lambda: filled(2**15, 2**15),
}


@cases(ONNX)
def test_onnx_files(words, build, tmp_path):
    assert_refused(tmp_path, None, {"model.onnx": build()}, words, "run", "{}/model.onnx", "x=1")


def test_a_loop_that_doubles_a_tensor_ends_where_memory_does(tmp_path):
    body = """
    go = Constant <value = bool {1}> ()
    start = Constant <value_floats = [1.0]> ()
    y = Loop ("", go, start) <body = body (int64 i, bool c, float[?] a) => (bool d, float[?] b) {
      d = Identity (c)
      b = Concat <axis = 0> (a, a)
    }>"""
    (tmp_path / "model.onnx").write_bytes(text_model(body))
    assert "Concat: out of memory" in capped("run", tmp_path / "model.onnx", "x=1", memory=10**8)


def test_external_files(tmp_path):
    def tensor(index):
        spelling = "".join("./" if index >> bit & 1 else "/./" for bit in range(15))
        place = field(1, b"location") + field(2, f"./{spelling}data".encode())
        return field(5, b"\x08\0\x10\1\x70\1" + field(8, b"w%d" % index) + field(13, place))

    files = {"model.onnx": encoded(b"".join(map(tensor, range(2**14 + 1)))), "data": b""}
    assert_refused(tmp_path, None, files, "more than 16384 data files", "run", "{}/model.onnx")


@pytest.mark.parametrize("op_type", [b"Identity", b"Relu", b"Transpose"])
def test_a_long_chain_needs_no_deep_stack(op_type, tmp_path):
    links = [b"x", *(b"%d" % i for i in range(30_000)), b"y"]
    nodes = [
        node(op_type, field(1, a), field(2, b)) for a, b in zip(links, links[1:], strict=False)
    ]
    (tmp_path / "model.onnx").write_bytes(encoded(b"".join(reversed(nodes))))
    said = capped("run", tmp_path / "model.onnx", "x=[3]", status=0)
    assert said == "y float32 [1] 3\n"


# ---- Checkpoints


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def empty_tensors(weight_names, shape=b"0"):
    entry = b'"%s":{"dtype":"U8","shape":[%s],"data_offsets":[0,0]}'
    return safetensors(b"{%s}" % b",".join(entry % (name, shape) for name in weight_names))


def keras_with_wide_tree():
    """The root group's tree becomes five levels that each list the next one twenty times."""
    file = bytearray((FIXTURES / "weight_formats" / "keras" / "tf_model.h5").read_bytes())
    below = b"TREE" + bytes(20)
    for _ in range(5):
        address = len(file)
        file += below
        below = b"TREE\0\1\x14\0" + bytes(16) + struct.pack("<QQ", 0, address) * 20
    root = file.index(b"TREE")
    file[root : root + len(below)] = below
    file[40:48] = struct.pack("<Q", len(file))
    return bytes(file)


WEIGHTS = {
    "more than 100000 weights": lambda: empty_tensors(b"%d" % i for i in range(100_001)),
    "longer than 1000 bytes": lambda: empty_tensors([b"w" * 1001]),
    "more than 8 items": lambda: empty_tensors([b"w"], b"0" + b",0" * 8),
    "more than 100 names": lambda: empty_tensors([b"w"] * 102),
    "larger than 100000000": lambda: safetensors(b"{".ljust(100_000_001)),
    "more than 1000 deep": lambda: safetensors(b'{"w":' + b"[" * 100_000),
    "1000000 opcodes": lambda: b"\x80\2" + b"N" * 1_000_001,
    "not written by torch.save": lambda: b"\x80\2N" + b"\x85" * 999_000 + b".",
    "1000000 parts": keras_with_wide_tree,
}


@cases(WEIGHTS)
def test_weight_files(words, build, tmp_path):
    files = {"model.safetensors": build()}
    assert_refused(tmp_path, "models/bert-classifier", files, words, "classify", "{}", "a")


@pytest.mark.parametrize(
    ("fixture", "name", "contents", "words"),
    [
        ("models/bert-base", "config.json", {"num_hidden_layers": 1025}, "limit of 1024"),
        ("models/bert-base", "config.json", {"num_hidden_layers": 1024}, "encoder.layer"),
        ("models/bert-base", "config.json", {"hidden_size": 2**30}, "1073741824"),
        ("models/bert-base", "config.json", b"[" * 100_000, "more than 1000 deep"),
        ("models/sentence-mean", "modules.json", json.dumps([{}] * 65).encode(), "1 to 64"),
        ("generators/gpt2-lm", "config.json", {"n_layer": 1025}, "limit of 1024"),
        ("generators/gpt2-lm", "generation_config.json", {"num_beams": 1025}, "1024"),
        ("generators/gpt2-lm", "generation_config.json", {"eos_token_id": [*range(17)]}, "16 ids"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_configs(fixture, name, contents, words, tmp_path):
    command = "generate" if "generators" in fixture else "embed"
    assert_refused(tmp_path, fixture, {name: contents}, words, command, "{}", "a")


def test_a_declared_count_of_labels(tmp_path):
    ids = helper.make_tensor_value_info("input_ids", 7, ["batch", "sequence"])
    cast = helper.make_node("Cast", ["input_ids"], ["logits"], to=1)
    model = make_model([cast], [ids], [floats("logits", ["batch", 2**22 + 1])])
    files = {"model.onnx": model.SerializeToString()}
    command = ["classify", "{}/model.onnx", "a"]
    assert_refused(tmp_path, "tokenizers/bert", files, "limit of 4194304", *command)


# ---- Tokenizers and texts


def template(count):
    special = {"SpecialToken": {"id": "[CLS]", "type_id": 0}}
    stage = json.loads((TOKENIZERS / "bert" / "reference.json").read_text())["post_processor"]
    return {"post_processor": stage | {"single": stage["single"] + [special] * count}}


def long_replacement():
    rules = "BAAAAAAAAA" + "Bh" + "YWFh" * 22  # an empty trie, and 67 letters
    return {"normalizer": {"type": "Precompiled", "precompiled_charsmap": rules}}


STAGES = {
    "past the limit of 4194302": lambda: {"model": {"vocab": {"a": 2**22 - 1}}},
    "limit of 1024 bytes": lambda: {"model": {"vocab": {"a" * 1025: 0}}},
    "1024 bytes": lambda: {"added_tokens": [{"id": 0, "content": "a" * 1025}]},
    "more than 16 items": lambda: template(14),
    "longer than 64 bytes": long_replacement,
}


@cases(STAGES)
def test_tokenizer_files(words, build, tmp_path):
    reference = json.loads((TOKENIZERS / "bert" / "reference.json").read_text())
    files = {"tokenizer.json": reference | build()}
    assert_refused(tmp_path, None, files, words, "tokenize", "{}", "a")


@pytest.mark.parametrize(
    ("family", "name", "build", "words"),
    [
        ("gpt2", "merges.txt", lambda: b"a b\n" * (2**22 + 1), "more than 4194304 merges"),
        ("t5", "tokenizer_config.json", lambda: {"extra_ids": 2**16 + 1}, "extra_ids"),
    ],
)
def test_vocabulary_files(family, name, build, words, tmp_path):
    assert_refused(tmp_path, f"tokenizers/{family}", {name: build()}, words, "tokenize", "{}", "a")


TABLES = {
    "line 2 is longer than 128 MiB": lambda: b"text\n" + b"a" * (2**27 + 1),
    "line 2: a quote is still open after 128 MiB": lambda: (
        b'id,text\n1,"' + (b"a" * 2**20 + b"\n") * 128
    ),
    "line 2: the row has more than 1048576 cells": lambda: b"id,text\n" + b"," * 2**20,
    "no column": lambda: b"Title\n" * 31 + b"id,text\n",
    "line 1: not valid JSON Lines": lambda: b'{"text":' + b"[" * 100_000,
}


@cases(TABLES)
def test_files_of_texts(words, build, tmp_path):
    command = ["tokenize", "{}", "--input", "{}/texts", "--column", "text"]
    assert_refused(tmp_path, "tokenizers/bert", {"texts": build()}, words, *command)


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
@pytest.mark.parametrize("unit", ["a", "\u0301\u302e", "\U0001f1e6"], ids=["a", "marks", "flags"])
def test_a_ten_megabyte_word_takes_seconds(family, unit, tmp_path):
    """Quadratic work would take hours. --json asks for offsets, which is the slower way."""
    (tmp_path / "word").write_text(unit * (10_000_000 // len(unit.encode())) + "a")
    flags = ["--input", tmp_path / "word", "--max-length", 8]
    flags += ["--json"] if unit != "a" else []
    assert re.search(r"\d", capped("tokenize", TOKENIZERS / family, *flags, status=0))
