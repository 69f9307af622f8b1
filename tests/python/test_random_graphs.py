"""Seeded random graphs give the same results with rewrites on and off.

A graph grows a step at a time. numpy follows each value's shape at several input sizes, so that
only steps that are valid at all of them are kept.
"""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.common import assert_equal
from support.library import Model

# The two inputs have their own sizes, which agree or broadcast.
SIZES = [((2, 3, 4), (2, 3, 4)), ((1, 5, 4), (3, 5, 4)), ((3, 2, 4), (3, 1, 4)), ((1, 1, 4),) * 2]


class RandomGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes = []
        self.shapes = {name: [sizes[i] for sizes in SIZES] for i, name in enumerate("ab")}
        self.count = 0

    def add(self, op_type, *inputs, **attributes):
        self.count += 1
        self.nodes.append(helper.make_node(op_type, inputs, [f"v{self.count}"], **attributes))
        return f"v{self.count}"

    def constant(self, value, dtype=np.int64):
        return self.add("Constant", value=onnx.numpy_helper.from_array(np.array(value, dtype)))

    def pick(self):
        return self.random.choice(list(self.shapes)[-6:] + ["a", "b"])

    def rank(self, x):
        return len(self.shapes[x][0])

    def axis(self, x):
        return self.random.randrange(-self.rank(x), self.rank(x))

    def target(self, rank, numbers):
        """A computed shape, and its value at each input size."""
        parts, values = [], []
        for _ in range(rank):
            if self.random.random() < 0.35:
                values.append([self.random.choice(numbers)] * len(SIZES))
                parts.append(self.constant(values[-1][:1]))
                continue
            x = self.pick()
            axis = self.axis(x)
            parts.append(self.add("Gather", self.add("Shape", x), self.constant([axis])))
            values.append([shape[axis] for shape in self.shapes[x]])
            if self.random.random() < 0.2:
                parts[-1] = self.add("Mul", parts[-1], self.constant([2]))
                values[-1] = [2 * size for size in values[-1]]
        return self.add("Concat", *parts, axis=0), list(zip(*values, strict=True))

    def each(self, function, *operands):
        """Applies numpy's version of a step. An operand is a value's name or a list by size."""
        columns = [map(np.zeros, self.shapes[x]) if isinstance(x, str) else x for x in operands]
        return [function(*row).shape for row in zip(*columns, strict=True)]

    def unary(self, x):
        op_type = self.random.choice(["Identity", "Tanh", "Neg", "Relu", "Softmax", "Cast"])
        options = {"Softmax": {"axis": self.axis(x)}, "Cast": {"to": TensorProto.FLOAT}}
        return self.add(op_type, x, **options.get(op_type, {})), self.shapes[x]

    def binary(self, x):
        y = self.pick()
        return self.add(self.random.choice(["Add", "Sub", "Max"]), x, y), self.each(np.add, x, y)

    def scale(self, x):
        factor = self.constant(self.random.choice([0.5, [0.5], [[[[-1.0]]]]]), np.float32)
        shape = self.nodes[-1].attribute[0].t.dims
        return self.add("Mul", factor, x), self.each(lambda x: x * np.zeros(shape), x)

    def weights(self, _):
        shape = self.random.choice([(4,), (4, 4), (2, 4), (1, 2, 2)])
        return self.constant(self.numbers.standard_normal(shape), np.float32), [shape] * len(SIZES)

    def product(self, x):
        y = self.pick()
        return self.add("Tanh", self.add("MatMul", x, y)), self.each(np.matmul, x, y)

    def transpose(self, x):
        order = self.random.sample(range(self.rank(x)), self.rank(x))
        return self.add("Transpose", x, perm=order), self.each(lambda x: x.transpose(order), x)

    def reshape(self, x):
        target, values = self.target(self.random.randint(1, 4), [-1, -1, 1, 2, 4])
        return self.add("Reshape", x, target), self.each(np.reshape, x, values)

    def expand(self, x):
        target, values = self.target(self.random.randint(1, 4), [1, 1, 2, 4])
        return self.add("Expand", x, target), self.each(lambda x, s: x + np.zeros(s), x, values)

    def concat(self, x):
        y, axis = self.pick(), self.axis(x)
        shapes = self.each(lambda x, y: np.concatenate([x, y], axis), x, y)
        return self.add("Concat", x, y, axis=axis), shapes

    def slice(self, x):
        axis, (end, ends) = self.axis(x), self.target(1, [1, 3, 100])
        shapes = self.each(lambda x, end: x.take(range(x.shape[axis])[: end[0]], axis), x, ends)
        return self.add("Slice", x, self.constant([0]), end, self.constant([axis])), shapes

    def attend(self, x):
        split = self.add("Reshape", x, self.constant([0, 0, 2, -1]))
        heads = self.add("Transpose", split, perm=[0, 2, 1, 3])
        scores = self.add("MatMul", heads, self.add("Transpose", heads, perm=[0, 1, 3, 2]))
        weights = self.add("Softmax", scores, axis=self.random.choice([-1, -1, 2]))
        mixed = self.add("Transpose", self.add("MatMul", weights, heads), perm=[0, 2, 1, 3])
        halves = self.each(lambda x: x.reshape(x.shape[0], x.shape[1], 2, -1), x)
        shapes = [(batch, length, 2 * size) for batch, length, _, size in halves]
        return self.add("Reshape", mixed, self.constant([0, 0, -1])), shapes

    def branch(self, x):
        outer, branches = self.nodes, {}
        for name in ("then_branch", "else_branch"):
            self.nodes = []
            result = self.add("Reshape", self.unary(x)[0], self.add("Shape", x))
            output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
            branches[name] = helper.make_graph(self.nodes, name, [], [output])
        self.nodes = outer
        condition = self.add("Equal", self.target(1, [1, 4])[0], self.target(1, [1, 4])[0])
        return self.add("If", condition, **branches), self.shapes[x]

    def grow(self):
        steps = [self.unary, self.binary, self.scale, self.weights, self.product, self.transpose]
        steps += [self.reshape] * 4 + [
            self.expand,
            self.concat,
            self.slice,
            self.attend,
            self.branch,
        ]
        kept = len(self.nodes)
        try:
            name, shapes = self.random.choice(steps)(self.pick())
        except (ValueError, IndexError):
            shapes = [()]
        if all(shape and np.prod(shape) < 2000 for shape in shapes):
            self.shapes[name] = shapes
        else:
            del self.nodes[kept:]

    def model(self):
        while len(self.shapes) < 30:
            self.grow()
        names = self.random.sample(list(self.shapes)[2:], 10)
        inputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, ["B", "L", 4]) for x in "ab"]
        outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in names]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.mark.parametrize("seed", range(200))
def test_rewrites_change_no_result(seed):
    graph = RandomGraph(seed)
    model = Model(graph.model())
    for case, (a, b) in enumerate(SIZES):
        draw = graph.numbers.standard_normal
        inputs = {"a": draw(a, np.float32), "b": draw(b, np.float32)}
        rewritten = model.run(inputs)
        for name, expected in model.run(inputs, rewrites=False).items():
            assert expected.shape == graph.shapes[name][case]
            assert_equal(rewritten[name], expected)
