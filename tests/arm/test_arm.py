"""The build for 64-bit Arm under qemu, on a processor with dot products and on one without."""

import gzip
import json
import os
import shlex
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import common
from support.common import FIXTURES, ROOT, sard, sard_error, sard_json
from support.generating import GENERATORS, generated, setting_flags
from support.models import MODELS, assert_outputs_equal, cases, export, run_sard
from support.quantizing import relative_error
from support.tasks import assert_same, case_name, run_case

HOST, ARM = common.BUILD, common.BUILD / "arm"
# By the table that sard must choose. Linux on Arm has pages of 4, 16 or 64 KB.
MACHINES = {
    "neon": {"QEMU_CPU": "cortex-a72"},
    "neon_dot": {"QEMU_CPU": "neoverse-n1", "QEMU_PAGESIZE": "65536"},
}
# One case of each kind of tokenizer, with texts beyond ASCII: char is unsigned on Arm.
TEXT_CASES = [
    case
    for case in json.loads(gzip.decompress((FIXTURES / "tasks.json.gz").read_bytes()))
    if case_name(case) in ("tag-bert-tagger", "fill-roberta-mlm", "classify-xlm-roberta-classifier")
]


@pytest.fixture(scope="module", autouse=True, params=MACHINES)
def table(request, tmp_path_factory):
    """Makes the emulated command the one that the helpers run."""
    sysroot = subprocess.check_output([ROOT / "scripts" / "arm-sysroot"], text=True).rstrip("\n")
    words = shlex.join(["qemu-aarch64", "-L", sysroot, str(ARM / "sard")])
    command = tmp_path_factory.mktemp("emulated") / "sard"
    command.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    command.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(common, "BUILD", command.parent)
        for name, value in MACHINES[request.param].items():
            patch.setenv(name, value)
        yield request.param


def test_the_best_table_is_chosen(table):
    assert sard("--version").stdout.endswith(f"({table})\n")
    if table == "neon":
        assert "lacks" in sard_error("--version", env={"SARD_ISA": "neon_dot"})


def test_the_c_tests(table):
    flags = ["--label-regex", "arm", "--no-tests=error", "--output-on-failure"]
    flags += ["--parallel", str(os.cpu_count())]
    subprocess.run(["ctest", *flags], cwd=ARM, env=os.environ | {"SARD_ISA": table}, check=True)


@pytest.mark.parametrize("name", ["bert-float16", "bert-bfloat16", "mpnet-classifier"])
def test_a_checkpoint_equals_transformers(name):
    inputs, expected = cases(name)["mixed"]
    assert_outputs_equal(run_sard(MODELS / name, inputs, "--threads", 2), expected)


@pytest.mark.parametrize(("precision", "bound"), [("int8", 0.03), ("int16", 0.001)])
def test_narrow_numbers_stay_near_transformers(precision, bound):
    inputs, expected = cases("bert-classifier")["mixed"]
    actual = run_sard(MODELS / "bert-classifier", inputs, "--precision", precision)
    assert 1e-5 < relative_error(actual["logits"], expected["logits"]) < bound


@pytest.mark.parametrize("case", TEXT_CASES, ids=case_name)
def test_a_task_equals_the_pipeline(case):
    assert_same(run_case(case, MODELS / case["model"]), case["expected"])


def test_beams_equal_transformers():
    answers = generated("t5-lm")
    case = next(case for case in answers["cases"] if case["settings"]["num_beams"] > 1)
    flags = setting_flags(case["settings"])
    rows = sard_json("generate", GENERATORS / "t5-lm", *answers["prompts"], *flags)
    assert [row["ids"] for row in rows] == case["ids"]


def test_an_export_has_the_bytes_that_it_has_here(tmp_path):
    model = MODELS / "bert-classifier"
    subprocess.run([HOST / "sard", "export", model, tmp_path / "host.onnx"], check=True)
    exported = export(model, tmp_path / "arm.onnx")
    assert exported.read_bytes() == (tmp_path / "host.onnx").read_bytes()


@pytest.mark.parametrize("kind", ["uint8", "int8"])
def test_integer_sums_equal_numpy(kind, tmp_path):
    random = np.random.default_rng(0)
    limits = np.iinfo(kind)
    x = random.choice([limits.min, limits.max], (7, 515)).astype(kind)
    w = random.choice([-128, 127], (515, 300)).astype(np.int8)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g ({kind}[7, 515] x) => (int32[7, 300] y)'
        "{ y = MatMulInteger(x, w) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    onnx.save(model, tmp_path / "m.onnx")
    actual = run_sard(tmp_path / "m.onnx", {"x": x})["y"]
    np.testing.assert_array_equal(actual, x.astype(np.int64) @ w)
