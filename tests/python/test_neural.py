"""The operators on the tuned kernels, in cases that the onnx package's node tests leave out."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support.common import assert_equal, sard, sard_error, sard_json


class Net:
    """A small model under construction, with seeded inputs and weights."""

    def __init__(self, folder, opset=17):
        self.folder, self.opset = folder, opset
        self.random = np.random.default_rng(1)
        self.nodes, self.weights, self.feeds = [], [], {}

    def numbers(self, *shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def input(self, array):
        self.feeds[name := f"x{len(self.feeds)}"] = array
        return name

    def weight(self, array):
        self.weights.append(numpy_helper.from_array(array, name := f"w{len(self.weights)}"))
        return name

    def add(self, op_type, *inputs, **attributes):
        name = f"y{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def conv(self, x, shape, **attributes):
        weights = self.weight(self.numbers(*shape, scale=np.prod(shape[1:]) ** -0.5))
        return self.add("Conv", x, weights, self.weight(self.numbers(shape[0])), **attributes)

    def batch_norm(self, x, channels):
        terms = [self.numbers(channels) for _ in range(3)] + [self.numbers(channels) ** 2 + 1]
        return self.add("BatchNormalization", x, *map(self.weight, terms), epsilon=0.01)

    def save(self, *outputs):
        """Returns the arguments that run it."""
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        onnx.save(
            helper.make_model(graph, opset_imports=opsets, ir_version=10), self.folder / "net.onnx"
        )
        np.savez(self.folder / "in.npz", **self.feeds)
        return self.folder / "net.onnx", self.folder / "in.npz"

    def check(self, *outputs, expected=None, compare=assert_equal):
        """Compares with ONNX Runtime, unless given the answers, with rewrites on and off."""
        model, feeds = self.save(*outputs)
        if expected is None:
            expected = onnxruntime.InferenceSession(model).run(None, self.feeds)
        for flags in [[], ["--no-rewrites"]]:
            sard("run", model, feeds, *flags, "-o", self.folder / "out")
            for name, array in zip(outputs, expected, strict=True):
                compare(np.load(self.folder / "out" / f"{name}.npy"), array)

    def operators_run(self):
        (report,) = sard_json("bench", self.folder / "net.onnx", "--rounds", 1, "--profile")
        return {row["operator"] for row in report["profile"]}


@pytest.fixture
def net(tmp_path):
    return Net(tmp_path)


def test_a_residual_network_runs_fused(net):
    x = net.conv(net.input(net.numbers(2, 3, 37, 29)), (16, 3, 7, 7), strides=[2, 2], pads=[3] * 4)
    x = net.add("Relu", net.batch_norm(x, 16))
    x = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    inner = net.add("Relu", net.batch_norm(net.conv(x, (24, 16, 3, 3), pads=[1] * 4), 24))
    inner = net.batch_norm(net.conv(inner, (24, 24, 3, 3), auto_pad="SAME_UPPER"), 24)
    x = net.add("Relu", net.add("Add", inner, net.conv(x, (24, 16, 1, 1))))
    x = net.add("Relu", net.add("Add", x, net.conv(x, (24, 1, 3, 3), group=24, pads=[1] * 4)))
    net.check(net.add("GlobalAveragePool", x))
    assert net.operators_run() - {"Identity"} == {"Transpose", "FusedConv", "ChannelsLastPool"}


def test_near_misses_of_fusion_stay_right(net):
    shared = net.conv(net.input(net.numbers(1, 4, 6, 6)), (6, 2, 3, 3), group=2, pads=[1] * 4)
    late_norm = net.batch_norm(net.add("Relu", net.conv(shared, (6, 6, 1, 1))), 6)
    late_add = net.add("Add", net.add("Relu", net.conv(shared, (6, 6, 1, 1))), shared)
    pooled = net.add("GlobalMaxPool", shared)
    grown = net.add("Add", net.conv(pooled, (6, 6, 1, 1)), shared)
    by_row = net.add("Add", net.conv(shared, (6, 6, 1, 1)), net.weight(net.numbers(6)))
    clipped = net.add("Clip", shared, "", net.weight(np.float32(0.5)))
    twice = net.batch_norm(net.batch_norm(net.conv(shared, (6, 6, 1, 1)), 6), 6)
    net.check(net.batch_norm(shared, 6), late_norm, late_add, grown, by_row, clipped, twice)


@pytest.mark.parametrize("size", [(11,), (9, 8), (5, 7, 6)])
def test_windows_over_one_to_three_axes(size, tmp_path):
    net, axes = Net(tmp_path, opset=19), len(size)
    x = net.input(net.numbers(2, 6, *size))
    taps, twos, pads = [3] * axes, [2] * axes, [1] * axes + [2] * axes
    image = net.conv(x, (70, 3, *taps), group=2, pads=pads)
    window = {"kernel_shape": taps, "strides": twos, "pads": pads}
    net.check(
        net.conv(x, (5, 6, *taps), dilations=twos, strides=twos, pads=pads),
        net.conv(x, (12, 1, *twos), group=6, auto_pad="SAME_LOWER"),
        net.add("Conv", x, net.input(net.numbers(4, 6, *twos)), auto_pad="VALID"),
        net.add("MaxPool", image, **window, dilations=twos),
        net.add("MaxPool", image, **window, ceil_mode=1),
        net.add("AveragePool", image, **window, count_include_pad=1),
        net.add("AveragePool", image, **window, ceil_mode=1),
        net.add("InstanceNormalization", x, net.weight(net.numbers(6)), net.weight(net.numbers(6))),
    )


def test_products_broadcast(net):
    shapes = [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 1, 7, 5), (3, 5, 19))]
    shapes += [((2, 3, 0), (0, 4)), ((3, 9, 70), (70, 33))]
    outputs, expected = [], []
    for left, right in shapes:
        a, b = net.numbers(*left), net.numbers(*right)
        outputs += [net.add("MatMul", net.input(a), give(b)) for give in (net.input, net.weight)]
        expected += [a.astype(float) @ b] * 2
    net.check(*outputs, expected=expected)


def test_softmax_before_opset_13_flattens(tmp_path):
    net = Net(tmp_path, opset=12)
    x = net.input(net.numbers(2, 3, 5))
    net.check(net.add("Softmax", x), net.add("LogSoftmax", x, axis=0))


def test_float16_is_computed_in_float32(net):
    x, w, scale = (net.numbers(*s).astype(np.float16) for s in [(3, 40), (21, 40), (21,)])
    product = net.add("Gemm", net.input(x), net.weight(w), net.weight(scale), transB=1)
    expected = x.astype(float) @ w.T + scale
    net.check(product, expected=[expected.astype(np.float16)])


def test_integer_products_never_saturate(net):
    outputs, expected = [], []
    for left, right in [(np.uint8, np.int8), (np.int8, np.uint8), (np.uint8, np.uint8)]:
        ends = [np.array([np.iinfo(t).min, np.iinfo(t).max, 3], t) for t in (left, right)]
        a, b = net.random.choice(ends[0], (2, 7, 1101)), net.random.choice(ends[1], (1101, 37))
        a_zero, b_zero = net.random.choice(ends[0], 7), net.random.choice(ends[1], 37)
        operands = [net.input(a), net.weight(b), net.input(a_zero), net.weight(b_zero)]
        outputs += [net.add("MatMulInteger", *operands[:count]) for count in (2, 4)]
        a, b = a.astype(np.int64), b.astype(np.int64)
        expected += [a @ b, (a - a_zero[:, None]) @ (b - b_zero)]
    net.check(*outputs, expected=expected, compare=np.testing.assert_array_equal)


def test_einsum(net):
    cases = {
        "bhid,bhjd->bhij": [(2, 3, 4, 5), (2, 3, 6, 5)],
        "...ii ->...i": [(3, 5, 5)],
        "ii": [(4, 4)],
        "bA": [(2, 3)],
        "ab,cd->c": [(2, 3), (4, 5)],
        "i...j,...j": [(2, 3, 1, 4), (5, 4)],
        "ij,jk,kl,->li": [(2, 3), (3, 4), (4, 5), ()],
        "ij,ij->i": [(2, 1), (2, 3)],
        "ij,jk": [(2, 0), (0, 3)],
    }
    outputs, expected = [], []
    for equation, shapes in cases.items():
        arrays = [net.numbers(*shape) for shape in shapes]
        outputs.append(net.add("Einsum", *map(net.input, arrays), equation=equation))
        expected.append(np.einsum(equation, *arrays))
    net.check(*outputs, expected=expected)


def test_attention_broadcasts_a_mask_of_keys(tmp_path):
    net = Net(tmp_path, opset=23)
    q, k, v = net.numbers(3, 2, 5, 8), net.numbers(1, 2, 9, 8), net.numbers(1, 2, 9, 4)
    mask = np.arange(9) < np.array([9, 4, 0]).reshape(3, 1, 1, 1)
    weights = np.exp(q.astype(float) @ k.swapaxes(2, 3) / 8**0.5) * mask
    expected = weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    net.check(net.add("Attention", *map(net.input, (q, k, v, mask))), expected=[expected])


@pytest.mark.parametrize(
    ("op_type", "shapes", "attributes", "words"),
    [
        ("MatMul", [(2, 3), (4, 2)], {}, "cannot be multiplied"),
        ("Conv", [(1, 4, 5, 5), (2, 3, 3, 3)], {}, "do not fit"),
        ("Conv", [(1, 1, 2, 2), (1, 1, 3, 3)], {}, "does not fit an axis"),
        ("Conv", [(1, 1, 5), (1, 1, 3)], {"strides": [0]}, "out of range"),
        ("MaxPool", [(1, 1, 5)], {"kernel_shape": [2], "pads": [1]}, "pads has 1"),
        ("LayerNormalization", [(2, 3), (2,)], {}, "does not broadcast"),
        ("Attention", [(1, 2, 6)] * 3, {"q_num_heads": 4, "kv_num_heads": 4}, "4 heads"),
        ("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "do not fit together"),
        ("Einsum", [(2, 2)], {"equation": "ij->ik"}, "no input has"),
        ("Einsum", [(2, 2)], {"equation": "ij,j"}, "malformed"),
    ],
)
def test_bad_nodes_are_refused(op_type, shapes, attributes, words, tmp_path):
    net = Net(tmp_path, opset=23)
    output = net.add(op_type, *(net.input(net.numbers(*shape)) for shape in shapes), **attributes)
    assert words in sard_error("run", *net.save(output))
