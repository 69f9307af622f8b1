"""Spellings that are raised, near misses that must not be, and ONNX Runtime's own operators."""

import re

import numpy as np
import onnx
import pytest
from support.common import sard_error
from support.comparison import assert_runs_like_reference, planned
from support.library import Model, SardError

SIZES = [{"B": 1, "L": 1, "P": 0}, {"B": 1, "L": 4, "P": 2}, {"B": 3, "L": 5, "P": 3}]


def write_model(folder, inputs, body, opset=17):
    """In ONNX's text syntax, with one operator a line. The outputs are the names that start with y.

    `#0.5` is a float constant, `#[1,2]` a list of integers, and `@8x4` random weights.
    """
    random, weights = np.random.default_rng(0), []

    def constant(found):
        mark, text = found[0][0], found[0][1:]
        if mark == "@":
            array = random.standard_normal([int(size) for size in text.split("x")], np.float32)
        else:
            array = np.array(text[1:-1].split(","), np.int64) if "[" in text else np.float32(text)
        weights.append(onnx.numpy_helper.from_array(array, f"w{len(weights)}"))
        return weights[-1].name

    body = re.sub(r"#\[.*?\]|[#@][-\w.]+", constant, body)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
        f"g ({inputs}) => () {{ {body} }}"
    )
    model.graph.initializer.extend(weights)
    made = [name for node in model.graph.node for name in node.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name[:1] == "y")
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def random_cases(session):
    random, cases = np.random.default_rng(1), []
    for sizes in SIZES:
        sizes = {**sizes, "T": sizes["P"] + sizes["L"]}
        cases.append({})
        for port in session.get_inputs():
            shape = [sizes.get(size, size) for size in port.shape]
            kind = {"float": np.float32, "bool": bool}.get(port.type[7:-1], port.type[7:-1])
            if port.name == "lengths":
                values = random.integers(1, sizes["L"] + 1, shape)
            elif kind is np.float32:
                values = random.standard_normal(shape)
            else:
                values = random.integers(0, 2, shape)
                values[..., 0] = 1
            cases[-1][port.name] = values.astype(kind)
    return cases


def check(folder, inputs, body, opset=17):
    path = write_model(folder, inputs, body, opset)
    assert_runs_like_reference(path, random_cases)
    return planned(path)


def variants(*rows):
    """Each row is the text to replace, what replaces it, and the operator expected, if any."""
    return pytest.mark.parametrize("old, new, raised", rows)


def assert_raised(counts, raised, candidates):
    assert counts.keys() & candidates == ({raised} if raised else set()), counts


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


HIDDEN = "float[B,L,8] x"
NORMALIZATION = """
    mean = ReduceMean<axes=[-1]>(x)
    d = Sub(x, mean)
    square = Pow(d, #2)
    variance = ReduceMean<axes=[2]>(square)
    padded = Add(variance, #0.1)
    spread = Sqrt(padded)
    unit = Div(d, spread)
    scaled = Mul(unit, @8)
    y = Add(scaled, @8)
"""


@variants(
    ("", "", "LayerNormalization"),
    ("Pow(d, #2)", "Mul(d, d)", "LayerNormalization"),
    ("unit = Div(d, spread)", "r = Reciprocal(spread) unit = Mul(r, d)", "LayerNormalization"),
    ("Add(scaled, @8)", "Add(scaled, @1x1x1x8)", "LayerNormalization"),
    ("Sub(x, mean)", "Identity(x)", "RMSNormalization"),
    ("Sub(x, mean)", "Sub(mean, x)", "RMSNormalization"),
    ("axes=[2]", "axes=[1]", None),
    ("axes=[2]", "axes=[1,2]", None),
    ("axes=[-1]", "axes=[0]", None),
    ("#2", "#4", None),
    ("Pow(d,", "Pow(x,", None),
    ("Mul(unit, @8)", "Mul(unit, @2x1x1x8)", None),
    ("y = ", "y2 = Neg(spread) y = ", None),
)
def test_normalization(old, new, raised, tmp_path):
    counts = check(tmp_path, HIDDEN, edited(NORMALIZATION, old, new))
    assert_raised(counts, raised, {"LayerNormalization", "RMSNormalization"})


GELU = """
    t = Div(x, #1.4142135)
    curve = Erf(t)
    gate = Add(curve, #1)
    product = Mul(x, gate) y = Mul(product, #0.5)
"""
ERF = "t = Div(x, #1.4142135)\n    curve = Erf(t)"
TANH = "c = Pow(x, #3) k = Mul(c, #0.044715) s = Add(x, k) t = Mul(s, #0.7978846) curve = Tanh(t)"
FACTORED_TANH = """a = Mul(x, #0.7978846) b = Mul(#0.044715, x) c = Mul(b, x) d = Add(#1, c)
    t = Mul(a, d) curve = Tanh(t)"""


@variants(
    ("", "", "Gelu"),
    ("Div(x, #1.4142135)", "Mul(#0.70710678, x)", "Gelu"),
    ("Mul(x, gate) y = Mul(product, #0.5)", "Mul(#0.5, gate) y = Mul(x, product)", "Gelu"),
    ("Mul(x, gate) y = Mul(product, #0.5)", "Mul(x, #0.5) y = Mul(gate, product)", "Gelu"),
    (ERF, TANH, "Gelu"),
    (ERF, FACTORED_TANH, "Gelu"),
    (ERF, TANH.replace("0.044715", "0.045"), None),
    ("#1.4142135", "#1.41", None),
    ("Div(x, #1.4142135)", "Div(#1.4142135, x)", None),
    ("product = Mul(x,", "z = Neg(x) product = Mul(z,", None),
    ("y = Mul(product, #0.5)", "h = Reshape(#0.5, #[1,1,1,1]) y = Mul(product, h)", None),
)
def test_gelu(old, new, raised, tmp_path):
    assert_raised(check(tmp_path, HIDDEN, edited(GELU, old, new)), raised, {"Gelu"})


ATTENTION_INPUTS = f"{HIDDEN}, float[B,L,8] z, float[B,1,1,L] bias, bool[B,1,L,L] keep"
ATTENTION = """
    q4 = Reshape(x, #[0,0,2,4]) q = Transpose<perm=[0,2,1,3]>(q4)
    k4 = Reshape(z, #[0,0,-1,4]) k = Transpose<perm=[0,2,3,1]>(k4)
    v3 = Neg(z) v4 = Reshape(v3, #[0,-1,2,4]) v = Transpose<perm=[0,2,1,3]>(v4)
    product = MatMul(q, k)
    scaled = Div(product, #3) masked = Add(scaled, bias)
    weights = Softmax<axis=-1>(masked)
    mixed = MatMul(weights, v)
    turned = Transpose<perm=[0,2,1,3]>(mixed)
    y = Reshape(turned, #[0,0,8])
"""
MASKING = "scaled = Div(product, #3) masked = Add(scaled, bias)"


@variants(
    ("", "", "Attention"),
    (MASKING, "masked = Identity(product)", "Attention"),
    ("Add(scaled, bias)", "Where(keep, scaled, #-3e38)", "Attention"),
    ("masked = Add(scaled,", "w = Where(keep, scaled, #-inf) masked = Add(w,", "Attention"),
    (
        "masked = Add(scaled, bias)",
        "a = Add(bias, scaled) masked = Where(keep, a, #-3e38)",
        "Attention",
    ),
    ("Transpose<perm=[0,2,1,3]>(mixed)", "Transpose<perm=[0,2,3,1]>(mixed)", "Attention"),
    ("Reshape(turned, #[0,0,8])", "Reshape(turned, #[0,-1,4])", "Attention"),
    ("Transpose<perm=[0,2,1,3]>(v4)", "Reshape(v4, #[0,2,-1,4])", "Attention"),
    ("axis=-1", "axis=2", None),
    ("axis=-1", "axis=1", None),
    ("#3", "#-3", None),
    (MASKING, "a = Add(product, bias) masked = Div(a, #3)", None),
    ("Add(scaled, bias)", "Where(keep, scaled, #-2)", None),
    ("Add(scaled, bias)", "Sub(scaled, bias)", None),
    ("mixed = ", "y2 = Identity(weights) mixed = ", None),
)
def test_attention(old, new, raised, tmp_path):
    counts = check(tmp_path, ATTENTION_INPUTS, edited(ATTENTION, old, new))
    assert ("Softmax" not in counts) == bool(raised), counts


def test_softmax_before_opset_13_flattens_from_its_axis(tmp_path):
    body = edited(ATTENTION, "Softmax<axis=-1>", "Softmax")
    assert "Softmax" in check(tmp_path, ATTENTION_INPUTS, body, opset=12)


def test_mask_that_widens_the_scores_stays_unfused(tmp_path):
    inputs = "float[1,L,8] x, float[1,L,8] z, float[B,1,1,L] bias"
    assert "Softmax" in check(tmp_path, inputs, ATTENTION)


def test_one_source_serves_a_batch_of_queries(tmp_path):
    inputs = f"{HIDDEN}, float[1,6,8] z, float[1,1,1,6] bias"
    assert "Softmax" not in check(tmp_path, inputs, ATTENTION)


def test_keys_with_too_few_heads_are_refused_as_written(tmp_path):
    inputs = "float[B,4,L,2] q, float[B,H,2,L] k, float[B,H,L,2] v"
    path = write_model(tmp_path, inputs, "s = MatMul(q, k) w = Softmax(s) y = MatMul(w, v)")
    assert "Attention" in planned(path)
    q, kv = np.ones((1, 4, 2, 2), np.float32), np.ones((1, 2, 2, 2), np.float32)
    with pytest.raises(SardError):
        Model(path).run({"q": q, "k": kv, "v": kv})


CACHED = """
    y_keys = Concat<axis=2>(past_keys, k) y_values = Concat<axis=-2>(past_values, v)
    turned = Transpose<perm=[0,1,3,2]>(y_keys)
    scores = MatMul(q, turned) weights = Softmax(scores) y = MatMul(weights, y_values)
"""


@pytest.mark.parametrize(
    "before, after, concats",
    [("", "", 0), ("", "y2 = Neg(y_keys)", 0), ("y2 = Neg(y_keys)", "", 2)],
)
def test_cache_is_absorbed_unless_it_is_read_first(before, after, concats, tmp_path):
    inputs = "float[B,2,L,4] q, float[B,2,P,4] past_keys, float[B,2,P,4] past_values"
    body = "k = Neg(q) v = Abs(q)" + edited(CACHED, "turned = ", f"{before} turned = ") + after
    counts = check(tmp_path, inputs, body)
    assert (counts["Attention"], counts.get("Concat", 0)) == (1, concats)


def test_rewrites_reach_into_loops_and_branches(tmp_path):
    body = f"""
        go = Cast<to=9>(#1) three = Squeeze(#[3])
        y_last = Loop(three, go, start) <
            body = step (int64 i, bool on, float[] x) => (bool on2, float[] y_next) {{
            on2 = Identity(on)
            y_next = If(go) <
                then_branch = a () => (float[] y) {{ {NORMALIZATION} }},
                else_branch = b () => (float[] negated) {{ negated = Neg(x) }}>
        }}>
    """
    counts = check(tmp_path, "float[B,L,8] start", body)
    assert "LayerNormalization" in counts and "If" not in counts


def test_sizes_that_a_loop_changes_are_not_folded(tmp_path):
    body = """
        go = Cast<to=9>(#1) three = Squeeze(#[3])
        y_last, y_sizes = Loop(three, go, x) <
            body = step (int64 i, bool on, float[] grown)
                => (bool on2, float[] next, int64[] size) {
            on2 = Identity(on) next = Concat<axis=2>(grown, x) size = Shape(grown)
        }>
        y_size = Shape(y_last)
    """
    check(tmp_path, HIDDEN, body)


def test_equal_dimension_names_prove_nothing(tmp_path):
    body = "a = Shape(x) b = Shape(z) y = Sub(a, b) y2 = Expand(x, b)"
    path = write_model(tmp_path, "float[L] x, float[L] z", body)
    inputs = {"x": np.ones(1, np.float32), "z": np.ones(4, np.float32)}
    assert_runs_like_reference(path, lambda _: [inputs])


PROJECTED = "y = com.microsoft.Attention<num_heads=2{}>(x, @8x24, @24{})"
VENDOR_CASES = [
    ("", "y = com.microsoft.Gelu(x)"),
    ("", "y = com.microsoft.BiasGelu(x, @8)"),
    ("", "y = com.microsoft.FastGelu(x) y2 = com.microsoft.FastGelu(x, @8)"),
    ("", "y = com.microsoft.QuickGelu<alpha=1.5>(x)"),
    ("", "y = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, @3x8)"),
    ("", "y = com.microsoft.FusedMatMul<transA=1>(x, x)"),
    ("", "y = com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(x, x)"),
    ("", "y = LayerNormalization<epsilon=0.1>(x, @8, @8)"),
    ("", "y = SimplifiedLayerNormalization<epsilon=0.1>(x, @8)"),
    ("float[B,L,8] z", 'y, "", "", y2 = com.microsoft.SkipLayerNormalization(x, z, @8, @8, @8)'),
    ("float[1,L,8] z", "y = com.microsoft.SkipLayerNormalization<epsilon=0.1>(x, z, @8)"),
    ("float[B,L,8] z", "y = com.microsoft.SkipSimplifiedLayerNormalization(x, z, @8, @8)"),
    ("", PROJECTED.format("", "")),
    ("", PROJECTED.format(", unidirectional=1, scale=0.3", "")),
    ("", PROJECTED.format(", qkv_hidden_sizes=[6,6,12]", "")),
    ("int32[B] lengths", PROJECTED.format("", ", lengths")),
    ("int32[B,L] mask", PROJECTED.format(", mask_filter_value=-2.0", ", mask")),
    ("int32[B,L,L] mask, float[1,2,L,L] bias", PROJECTED.format("", ', mask, "", bias')),
    (
        "float[B,6,8] k, float[B,6,4] v, int32[B,6] mask",
        "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, k, v, @20, mask)",
    ),
    (
        "float[B,2,3,4] k, float[B,2,3,4] v",
        'y, y2, y3 = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, "", "", "", k, v)',
    ),
    (
        "int32[B,L] ids, int32[B,L] types, int32[B,L] mask",
        "y, y2, y3 = com.microsoft.EmbedLayerNormalization"
        "(ids, types, @2x8, @9x8, @2x8, @8, @8, mask)",
    ),
    (
        "int32[B,L] ids, int32[B,L] positions",
        "y, y2 = com.microsoft.EmbedLayerNormalization"
        '(ids, "", @2x8, @9x8, "", @8, @8, "", positions)',
    ),
]


@pytest.mark.parametrize("inputs, body", VENDOR_CASES)
def test_vendor_operator(inputs, body, tmp_path):
    check(tmp_path, f"{HIDDEN}, {inputs}".rstrip(", "), body, opset=14)


@pytest.mark.parametrize(
    "body, words",
    [
        (PROJECTED.format(", do_rotary=1", ""), "do_rotary"),
        (PROJECTED.format("", ', "", x'), "past"),
        (PROJECTED.format(", qkv_hidden_sizes=[8,8,16]", ""), "does not divide"),
        ("z, y = com.microsoft.SkipLayerNormalization(x, x, @8)", "output 1"),
        ("y = com.microsoft.BiasGelu(x)", "input 1 is missing"),
    ],
)
def test_vendor_setting_is_refused(body, words, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1, 2, 8), np.float32))
    assert words in sard_error("run", write_model(tmp_path, HIDDEN, body), f"x={tmp_path}/x.npy")
