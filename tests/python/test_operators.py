"""The general operators where the node tests are thin: older opsets, all types, large tensors."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser
from support.library import INVALID, Model, SardError
from support.node_cases import assert_same

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
HUGE = 2**63 - 1
random = np.random.default_rng(5)


def numbers(*shape, dtype=np.float32):
    if dtype in INTEGERS:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    values = np.asarray(random.standard_normal(shape))
    return values > 0 if dtype is bool else values.astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def one_node(op_type, inputs, opset, outputs=1, constant=(), **attributes):
    """A model and its feeds. The inputs that `constant` lists become initializers."""
    named = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    weights = [numpy_helper.from_array(named.pop(f"x{i}"), f"x{i}") for i in constant]
    sources = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    node = helper.make_node(op_type, sources, [f"y{i}" for i in range(outputs)], **attributes)
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in named.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in node.output]
    graph = helper.make_graph([node], "one", ports, results, weights)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), named


def run(op_type, *inputs, opset=21, **attributes):
    model, feeds = one_node(op_type, inputs, opset, **attributes)
    return Model(model, threads=2).run(feeds, rewrites=False)["y0"]


def assert_like_onnxruntime(model, feeds):
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    for rewrites in (False, True):
        outputs = Model(model, threads=2).run(feeds, rewrites=rewrites).values()
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_same(actual, wanted, 1e-4, 1e-4)


def compare(op_type, *inputs, opset=21, **attributes):
    assert_like_onnxruntime(*one_node(op_type, inputs, opset, **attributes))


def compare_with_list(op_type, x, name, values, opset, since, **attributes):
    """The list is an attribute before opset `since`, and then an input."""
    if opset < since:
        compare(op_type, x, opset=opset, **{name: values}, **attributes)
    else:
        compare(op_type, x, ints(*values), opset=opset, **attributes)


REDUCTIONS = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


@pytest.mark.parametrize("opset", range(11, 19))
def test_older_spellings(opset):
    x = np.abs(numbers(3, 1, 6, 4)) + np.float32(0.1)
    for name, (axes, keepdims) in itertools.product(REDUCTIONS, [([0, -1], 0), ([2], 1)]):
        since = 13 if name == "Sum" else 18
        compare_with_list("Reduce" + name, x, "axes", axes, opset, since, keepdims=keepdims)
    compare("ReduceMean", x, opset=opset)
    compare_with_list("Squeeze", x, "axes", [-3], opset, 13)
    compare("Squeeze", x, opset=opset)
    compare_with_list("Unsqueeze", x, "axes", [5, 0], opset, 13)
    compare_with_list("Split", x, "split", [1, 0, 5], opset, 13, axis=2, outputs=3)
    compare(
        "Split", x, opset=opset, axis=-1, outputs=2, **({"num_outputs": 2} if opset > 17 else {})
    )
    compare("Clip", x, None, np.float32(0.5), opset=opset)
    compare("Dropout", x, opset=opset, **({"ratio": 0.3} if opset < 12 else {}))
    compare("Reshape", x, ints(0, -1, 2), opset=opset)
    compare("Pad", x, ints(0, 0, 2, -1, 1, 0, 0, 3), np.float32(7), opset=opset)
    compare("TopK", x, ints(2), opset=opset, outputs=2, axis=2, largest=0)
    compare("ArgMax", x, opset=opset, axis=-2, keepdims=0)
    compare("Pow", x, np.float32(3), opset=opset)
    compare("QuantizeLinear", x, np.float32(0.01), np.int8(-3), opset=opset)
    compare("DequantizeLinear", numbers(5, 3, dtype=np.uint8), np.float32(0.1), opset=opset)
    for op_type in ("Softmax", "LogSoftmax"):
        compare(op_type, x, opset=opset)
        compare(op_type, x, opset=opset, axis=2)
    for op_type in ("Flatten", "Shape", "Size", "Sigmoid", "Erf", "NonZero"):
        compare(op_type, x, opset=opset)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64, object])
def test_rearranging_large_tensors(dtype):
    shape = (3, 67, 5, 70) if dtype is not object else (3, 7, 5, 10)
    x = (
        numbers(*shape).astype(str).astype(object)
        if dtype is object
        else numbers(*shape, dtype=dtype)
    )

    def check(op_type, expected, *inputs, **attributes):
        assert_same(run(op_type, *inputs, **attributes), expected, 0, 0)

    for order in itertools.permutations(range(4)):
        check("Transpose", x.transpose(order), x, perm=order)
    for axis in range(4):
        indices = random.integers(-x.shape[axis], x.shape[axis], (2, 9))
        check("Gather", x.take(indices, axis), x, indices, axis=axis)
        part = x.take([0, 2], axis)
        check("Concat", np.concatenate([x, part, x], axis), x, part, x, axis=axis)
        indices = random.integers(0, x.shape[axis], x.shape)
        check("GatherElements", np.take_along_axis(x, indices, axis), x, indices, axis=axis)
    bounds = ints(-1, 1), ints(-HUGE - 1, HUGE), ints(3, 1), ints(-3, 2)
    check("Slice", x[:, 1::2, :, ::-3], x, *bounds)
    check("Tile", np.tile(x, (2, 1, 3, 1)), x, ints(2, 1, 3, 1))
    column = x[:1, :, :, :1]
    check("Expand", np.broadcast_to(column, shape), column, ints(*shape))
    for mode in ("edge", "reflect", "wrap"):
        expected = np.pad(x[:, 1:], [(4, 0), (0, 2), (1, 1), (0, 3)], mode)
        check("Pad", expected, x, ints(4, -1, 1, 0, 0, 2, 1, 3), mode=mode)
    for mask in (numbers(*shape, dtype=bool), numbers(shape[1], 1, 1, dtype=bool)):
        for a, b in itertools.product((x, column), repeat=2):
            check("Where", np.where(mask, a, b), mask, a, b)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic_is_exact_in_every_type(dtype):
    functions = {
        "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Min": np.minimum,
        "Max": np.maximum, "Less": np.less, "GreaterOrEqual": np.greater_equal, "Equal": np.equal,
    }  # fmt: skip
    functions |= {"Div": np.divide} if dtype in FLOATS else {"Mod": np.mod}
    shapes = [((70, 300), (300,)), ((9, 1, 5), (4, 1)), ((), (20000,)), ((0, 3), (1, 3))]
    for (op_type, function), (left, right) in itertools.product(functions.items(), shapes):
        a, b = numbers(*left, dtype=dtype), numbers(*right, dtype=dtype)
        b[b == 0] = 1
        with np.errstate(over="ignore"):
            assert_same(run(op_type, a, b), function(a, b), 0, 0)
    x = numbers(4, 600, dtype=dtype)
    assert_same(run("Abs", x), np.abs(x), 0, 0)
    assert_same(run("Sign", x), np.sign(x), 0, 0)
    assert_same(run("ReduceMax", x, ints(1), keepdims=0), x.max(1), 0, 0)
    assert_same(run("ArgMin", x, axis=1, keepdims=0), x.argmin(1), 0, 0)
    assert_same(run("CumSum", x, np.int64(1)), x.cumsum(1, dtype), 0, 0)


@pytest.mark.parametrize("source", [bool, *INTEGERS, *FLOATS])
def test_cast_between_all_types(source):
    for target in [bool, *INTEGERS, *FLOATS]:
        x = numbers(700, dtype=source)
        if source in FLOATS and target in INTEGERS:
            x = (np.abs(x) * 20).astype(source)
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        with np.errstate(over="ignore"):
            assert_same(run("Cast", x, to=to), x.astype(target), 0, 0)


def test_what_the_specification_leaves_open():
    specials = np.array([np.nan, np.inf, -np.inf, 1e30, -2.9], np.float32)
    as_integers = run("Cast", specials, to=onnx.TensorProto.INT64)
    assert as_integers.tolist() == [0, HUGE, -HUGE - 1, HUGE, -2]
    assert run("Div", ints(-HUGE - 1, -7), ints(-1, 2)).tolist() == [-HUGE - 1, -3]
    assert run("Pow", ints(3, 2, -1), ints(39, -1, -3)).tolist() == [3**39, 0, -1]
    assert run("Slice", ints(1, 2), ints(-(2**62)), ints(1)).tolist() == [1]
    assert run("ArgMax", specials).item() == 0
    just_past_a_tie = np.float64(1 + 2**-11 + 2**-40)
    assert run("Cast", just_past_a_tie, to=onnx.TensorProto.FLOAT16) == 1 + 2**-10


def test_reducing_and_ranking_large_tensors():
    x = numbers(3, 300, 2, 270)
    for count in (1, 2, 3):
        for axes in itertools.combinations(range(4), count):
            expected = x.sum(axes, np.float64).astype(np.float32)
            assert_same(run("ReduceSum", x, ints(*axes), keepdims=0), expected, 1e-6, 0)
    ties = np.round(x * 3)
    for axis, k in [(1, 1), (1, 280), (3, 9)]:
        compare("TopK", ties, ints(k), axis=axis, outputs=2)
        compare("ArgMax", ties, axis=axis, select_last_index=1)


def test_quantizing_large_tensors():
    x, levels = numbers(70, 333), numbers(70, 333, dtype=np.int8)
    compare("DynamicQuantizeLinear", x, outputs=3)
    compare("DynamicQuantizeLinear", x * 0, outputs=3)
    for shape, axis, block in [((70,), 0, 0), ((333,), 1, 0), ((3, 333), 0, 32), ((70, 11), 1, 32)]:
        scale, zero = (
            np.abs(numbers(*shape)) / 50 + np.float32(0.01),
            numbers(*shape, dtype=np.int8),
        )
        compare("QuantizeLinear", x, scale, zero, axis=axis, block_size=block)
        compare("DequantizeLinear", levels, scale, zero, axis=axis, block_size=block)


@pytest.mark.parametrize("shift", range(4))
def test_weights_at_any_alignment(shift):
    table, levels = numbers(300, 70), numbers(300, 70, dtype=np.int32)
    for op_type, inputs, attributes in [
        ("Gather", [table, ints(299, 0, -5)], {}),
        ("Gather", [table, ints(69, 3)], {"axis": 1}),
        ("Cast", [table], {"to": onnx.TensorProto.DOUBLE}),
        ("Cast", [table], {"to": onnx.TensorProto.FLOAT}),
        ("DequantizeLinear", [levels, numbers(70)], {}),
    ]:
        model, feeds = one_node(op_type, inputs, 21, constant=[0], **attributes)
        model.producer_name = "x" * (shift + 1)
        assert_like_onnxruntime(model, feeds)


LOOP = """<ir_version: 10, opset_import: ["": 21]>
main (int64 trips, bool start, float[n] x, string[1] word)
    => (float[?] grown, string[1] text, float[?, ?] rows, int64[?] steps) {
  grown, text, rows, steps = Loop (trips, CONDITION, x, word) <body = body (
      int64 i, bool going, float[?] so_far, string[1] text_so_far)
      => (bool goes_on, float[?] longer, string[1] more_text, float[n] row, int64 step) {
    longer = Concat <axis = 0> (so_far, x)
    more_text = StringConcat (text_so_far, word)
    factor = Cast <to = 1> (i)
    row = Mul (x, factor)
    step = Identity (i)
    limit = Constant <value = int64 {10}> ()
    goes_on = Less (i, limit)
  }>
}"""


@pytest.mark.parametrize("condition", ["start", '""'])
@pytest.mark.parametrize("trips, start", [(0, True), (1, True), (5, True), (99, True), (3, False)])
def test_loop(condition, trips, start):
    feeds = {"trips": np.array(trips), "start": np.array(start), "x": numbers(3)}
    model = parser.parse_model(LOOP.replace("CONDITION", condition))
    assert_like_onnxruntime(model, feeds | {"word": np.array(["é"], object)})


def test_the_iteration_number_has_its_declared_rank():
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    main (int64 trips, bool start) => (int64[?, ?] shapes) {
      shapes = Loop (trips, start) <body = body (int64[1] i, bool c) => (bool d, int64[?] shape) {
        shape = Shape (i)
        d = Identity (c)
      }>
    }""")
    assert_like_onnxruntime(model, {"trips": np.array(2), "start": np.array(True)})


def test_a_scan_output_may_not_change_shape():
    text = LOOP.replace("CONDITION", "start").replace("Mul (x,", "Mul (longer,")
    feeds = {"trips": 3, "start": True, "x": numbers(3), "word": ["a"]}
    with pytest.raises(SardError, match=r"changes from float32 \[6\] to float32 \[9\]"):
        Model(parser.parse_model(text)).run(feeds)


@pytest.mark.parametrize(
    "op_type, inputs, words",
    [
        ("Gather", [numbers(4, 2), ints(1, 4)], "index 4 is out of range for an axis of size 4"),
        (
            "GatherND",
            [numbers(4, 2), ints(1, -3)],
            "index -3 is out of range for an axis of size 2",
        ),
        ("ScatterElements", [numbers(4), ints(9), numbers(1)], "index 9 is out of range"),
        ("Div", [ints(1, 2), ints(1, 0)], "divided by zero"),
        ("Add", [numbers(2, 3), numbers(2)], r"\[2, 3\] and \[2\] do not broadcast"),
        ("Add", [numbers(2), ints(1)], "float32 and int64"),
        ("Reshape", [numbers(6), ints(4, -1)], r"\[6\] cannot take the shape \[4, -1\]"),
        ("Slice", [numbers(6), ints(0), ints(1), ints(0), ints(0)], "a step is 0"),
        ("TopK", [numbers(3), ints(4)], "K is 4"),
    ],
)
def test_bad_inputs_are_named(op_type, inputs, words):
    with pytest.raises(SardError, match=f"{op_type}.*{words}") as caught:
        run(op_type, *inputs)
    assert caught.value.status == INVALID
