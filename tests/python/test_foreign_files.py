"""Tiny models as Optimum, PyTorch and ONNX Runtime's optimizer write them."""

import lzma
import random

import onnx
import pytest
from support.common import FIXTURES
from support.comparison import (
    assert_as_accurate_as_reference,
    assert_fully_fused,
    assert_runs_like_reference,
    transformer_cases,
)

FOLDER = FIXTURES / "foreign"
NAMES = sorted(path.name.removesuffix(".onnx.xz") for path in FOLDER.iterdir())
FLOAT_NAMES = [name for name in NAMES if "int8" not in name]
LAYERS = 2


def unpack(name, folder):
    path = folder / f"{name}.onnx"
    path.write_bytes(lzma.decompress((FOLDER / f"{name}.onnx.xz").read_bytes()))
    return path


def check(name, path):
    encoder = "decoder" in name and unpack(name.replace("decoder", "encoder"), path.parent)
    assert_runs_like_reference(path, lambda session: transformer_cases(session, encoder))
    if encoder:  # two branches, each with attention to itself and to the source
        assert_fully_fused(path, 4 * LAYERS, is_encoder=False)
    else:
        assert_fully_fused(path, LAYERS, is_encoder="gpt2" not in name)


@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_file_is_fused_and_right(name, tmp_path):
    check(name, unpack(name, tmp_path))


def scramble(graph, generator):
    """Another valid order for the nodes, new names for their results, and swapped operands."""
    outputs = {value.name for value in graph.output}
    made = [name for node in graph.node for name in node.output if name not in outputs]
    names = dict(zip(made, generator.sample(made, len(made)), strict=True))
    waiting = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    for node in waiting:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        if node.op_type in ("Add", "Mul") and generator.random() < 0.5:
            node.input.reverse()
    del graph.node[:], graph.value_info[:]
    missing = {name for node in waiting for name in node.output} - {""}
    while waiting:
        ready = [i for i, node in enumerate(waiting) if missing.isdisjoint(node.input)]
        graph.node.append(waiting.pop(generator.choice(ready)))
        missing -= set(graph.node[-1].output)


@pytest.mark.parametrize("name", [name for name in FLOAT_NAMES if "decoder" not in name])
def test_fusion_survives_renaming_and_reordering(name, tmp_path):
    path = unpack(name, tmp_path)
    model = onnx.load(path)
    scramble(model.graph, random.Random(name))
    onnx.save(model, path)
    check(name, path)


def test_int8_file_is_as_accurate_as_in_onnx_runtime(tmp_path):
    original = unpack("optimum-eager-12-bert", tmp_path)
    assert_as_accurate_as_reference(unpack("int8-bert", tmp_path), original)
