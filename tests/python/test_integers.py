"""Products on the integer tiles: sard's own spelling, int16, and other tools' int8."""

import functools

import numpy as np
import onnx
import onnx.reference
import pytest
from onnx import numpy_helper
from support.comparison import planned, reference_session
from support.library import Model
from support.models import instruction_sets, run_sard

DEPTH, COLUMNS = 192, 77

ROTATED = """
    shifted = Sub(x, shift)  scaled = Mul(shifted, scale)
    blocks = Reshape(scaled, by_block)  turned = MatMul(blocks, hadamard)
    shape = Shape(scaled)  r = Reshape(turned, shape)
"""
ENDING = "biased = Add(product, bias)  y = Relu(biased)"
WEIGHT = "w = DequantizeLinear<axis=1>(bytes, scales)"
TIED = f"""
    rows = Reshape(r, by_depth)  flat = Gemm<transB=1>(rows, w)
    leading = Slice(shape, first, last)  target = Concat<axis=0>(leading, columns)
    product = Reshape(flat, target)  {ENDING}
"""
# The opset and the nodes between r and y.
SPELLINGS = {
    "matmul": (17, f"{WEIGHT} product = MatMul(r, w) {ENDING}"),
    "opset 12": (12, f"c = Cast<to=1>(bytes) w = Mul(c, scales) product = MatMul(r, w) {ENDING}"),
    "tied": (17, f"w = DequantizeLinear<axis=0>(table, scales) {TIED}"),
    "tied at opset 12": (12, f"c = Cast<to=1>(table) w = Mul(c, row_scales) {TIED}"),
}


def hadamard(size):
    signs = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (size.bit_length() - 1))
    return np.float32(signs) / np.sqrt(np.float32(size))


@functools.cache
def constants():
    random = np.random.default_rng(0)
    levels = random.integers(-127, 128, (DEPTH, COLUMNS), np.int8)
    scales = random.uniform(0.001, 0.002, COLUMNS).astype(np.float32)
    return {
        "shift": random.standard_normal(DEPTH, np.float32),
        "scale": random.uniform(0.5, 2, DEPTH).astype(np.float32),
        "bias": random.standard_normal(COLUMNS, np.float32),
        "hadamard": hadamard(64),
        "other": -hadamard(64),
        "bytes": levels,
        "small": levels // 2,
        "table": levels.T.copy(),
        "scales": scales,
        "row_scales": scales[:, None],
        "depth_scales": random.uniform(0.001, 0.002, DEPTH).astype(np.float32),
        "floats": levels * scales,
        "zeros": random.integers(-128, 128, COLUMNS, np.int8),
        "unsigned": random.integers(0, 256, (DEPTH, COLUMNS), np.uint8),
        "step": np.float32(0.03),
        "unsigned_zero": np.uint8(101),
        "signed_zero": np.int8(-9),
        "by_block": np.array([-1, 64]),
        "by_depth": np.array([-1, DEPTH]),
        "first": np.array([0]),
        "last": np.array([-1]),
        "columns": np.array([COLUMNS]),
        "twice": np.array(2),
        "yes": np.array(True),
    }


def write_model(folder, body, opset=17, depth=DEPTH, **others):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}]>'
        f"g (float[B, L, {depth}] x) => (float[] y) {{ {body} }}"
    )
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name)
        for name, array in (constants() | others).items()
    )
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def inputs(batch=3, length=13):
    return np.random.default_rng(1).standard_normal((batch, length, DEPTH), np.float32)


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def run_literally(path, x):
    return reference_session(path).run(None, {"x": x})[0]


def simulate(x, c):
    """What the spellings give with one int8 scale for each row."""
    blocks = ((x - c["shift"]) * c["scale"]).reshape(c["by_block"])
    rows = (blocks @ c["hadamard"]).reshape(x.shape)
    step = (rows.max(-1, initial=0) - rows.min(-1, initial=0))[..., None] / 254
    return np.maximum(np.round(rows / step) * step @ (c["bytes"] * c["scales"]) + c["bias"], 0)


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_runs_on_int8(name, tmp_path):
    opset, body = SPELLINGS[name]
    path, x = write_model(tmp_path, ROTATED + body, opset), inputs()
    assert planned(path) == {"IntegerLinear": 1, "Identity": 1}
    literal = run_literally(path, x)
    for isa in instruction_sets():
        y = run_sard(path, {"x": x}, env={"SARD_ISA": isa})["y"]
        # A level that rounds the other way costs 2e-4; not quantizing at all, 5e-3.
        assert error(y, simulate(x, constants())) < 5e-4
    assert error(Model(path, precision="float32").run({"x": x})["y"], literal) < 1e-6
    assert 1e-6 < error(Model(path, precision="int16").run({"x": x})["y"], literal) < 1e-3


@pytest.mark.parametrize("block", [128, 256])
def test_wider_rotations(block, tmp_path):
    random, depth = np.random.default_rng(2), 3 * block
    c = constants() | {
        "shift": random.standard_normal(depth, np.float32),
        "scale": random.uniform(0.5, 2, depth).astype(np.float32),
        "bytes": random.integers(-127, 128, (depth, COLUMNS), np.int8),
        "hadamard": hadamard(block),
        "by_block": np.array([-1, block]),
    }
    path = write_model(tmp_path, ROTATED + SPELLINGS["matmul"][1], depth=depth, **c)
    assert planned(path) == {"IntegerLinear": 1, "Identity": 1}
    x = random.standard_normal((3, 47, depth), np.float32)
    y = Model(path, threads=3).run({"x": x})["y"]
    assert error(y, simulate(x, c)) < 5e-4
    np.testing.assert_array_equal(Model(path).run({"x": x[1:2, 5:6]})["y"], y[1:2, 5:6])
    literal = run_literally(path, x)
    assert error(Model(path, precision="float32").run({"x": x})["y"], literal) < 2e-6


def test_spelling_is_raised_inside_loop_and_if(tmp_path):
    path = write_model(
        tmp_path,
        f"""y = Loop(twice, yes) <body = b (int64 i, bool go) => (bool on, float[] z) {{
            on = Identity(go)
            z = If(go) <
                then_branch = t () => (float[] p) {{ {ROTATED} {WEIGHT} p = MatMul(r, w) }},
                else_branch = e () => (float[] q) {{ q = MatMul(x, floats) }}>
        }}>""",
    )
    assert planned(path)["IntegerLinear"] == 1 and "MatMul" not in planned(path)
    x = inputs()
    assert 1e-3 < error(Model(path).run({"x": x})["y"], run_literally(path, x)) < 1e-2


@pytest.mark.parametrize(
    ("precision", "body"),
    [(None, ROTATED + SPELLINGS["matmul"][1]), ("int16", f"product = MatMul(x, floats) {ENDING}")],
    ids=["int8", "int16"],
)
def test_batches_threads_and_earlier_runs_change_no_bit(precision, body, tmp_path):
    path, x = write_model(tmp_path, body), inputs(5, 47)
    x[1] *= 1e6
    x[2, 3, 5] = np.nan
    expected = Model(path, precision=precision).run({"x": x})["y"]
    assert np.isnan(expected[2, 3]).all() and np.isnan(expected).sum() == COLUMNS
    for threads in (1, 2, 5):
        model = Model(path, precision=precision, threads=threads)
        for part in (np.s_[:], np.s_[:1, :1], np.s_[2:4, 3:9], np.s_[:]):
            np.testing.assert_array_equal(model.run({"x": x[part]})["y"], expected[part])


DYNAMIC = """
    q, q_scale, q_zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(q, {}, q_zero{})  wide = Cast<to=1>(sums)
    both = Mul(q_scale, {})  product = Mul(wide, both)
"""
STATIC = """
    q = QuantizeLinear(x, step, {0})  back = DequantizeLinear(q, step, {0})
    w = DequantizeLinear({1})  product = MatMul(back, w)
"""
# Whether it runs on integers, and the nodes.
AS_ONNX_SAYS = {
    "dynamic": (True, DYNAMIC.format("bytes", "", "step")),
    "dynamic, by column": (True, DYNAMIC.format("bytes", ", zeros", "scales")),
    "dynamic, unsigned": (True, DYNAMIC.format("unsigned", ", unsigned_zero", "step")),
    "dynamic, seven bits": (True, DYNAMIC.format("small", "", "scales")),
    "static": (True, STATIC.format("signed_zero", "bytes, scales, zeros")),
    "static, unsigned": (True, STATIC.format("unsigned_zero", "unsigned, step")),
    "static, two in one job": (
        True,
        STATIC.format("signed_zero", "bytes, scales").replace("product", "one")
        + "v = DequantizeLinear(small, scales) two = MatMul(back, v) product = Sub(one, two)",
    ),
    "weights alone": (False, "w = DequantizeLinear(bytes, scales, zeros) product = MatMul(x, w)"),
    "scales along the depth": (
        False,
        "w = DequantizeLinear<axis=0>(bytes, depth_scales) product = MatMul(x, w)",
    ),
    "another rotation": (
        False,
        ROTATED.replace("hadamard", "other") + "product = MatMul(r, floats)",
    ),
}


@pytest.mark.parametrize("name", AS_ONNX_SAYS)
def test_other_tools_files_keep_their_meaning(name, tmp_path):
    """ONNX Runtime saturates without VNNI, so the onnx package is the judge."""
    on_integers, body = AS_ONNX_SAYS[name]
    path, feeds = write_model(tmp_path, body + ENDING, opset=21), {"x": inputs()}
    plan = planned(path)
    assert plan.get("IntegerLinear", 0) == on_integers
    assert not plan.keys() & {"MatMul", "MatMulInteger", "DequantizeLinear"}
    (expected,) = onnx.reference.ReferenceEvaluator(str(path)).run(None, feeds)
    for isa in instruction_sets():
        assert error(run_sard(path, feeds, env={"SARD_ISA": isa})["y"], expected) < 1e-6
