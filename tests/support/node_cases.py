"""The onnx package's backend node tests, run on sard, and the page that reports on them."""

import functools
import re
import warnings
from collections import Counter

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from support.common import ROOT
from support.library import UNSUPPORTED, Model, SardError, supported_operators

FIRST_OPSET, LAST_OPSET = 11, 28
PAGE = ROOT / "docs" / "operators.md"
GENERATED_PART = "<!-- The rest is written by scripts/operators_doc.py. -->\n"


def _declare_supported_opset(model):
    """A case declares the opset at which its operator last changed, which may lie outside sard's
    range. It runs at the nearest one inside, if it is valid there and keeps its expected values."""
    for opset in model.opset_import:
        declared = opset.version
        if opset.domain == "" and not FIRST_OPSET <= declared <= LAST_OPSET:
            opset.version = min(max(declared, FIRST_OPSET), LAST_OPSET)
            try:
                onnx.checker.check_model(model, full_check=True)
            except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
                opset.version = declared


@functools.cache
def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    for case in cases:
        _declare_supported_opset(case.model)
    return {case.name: case for case in cases}


def assert_same(actual, expected, rtol, atol):
    """The same type and shape, and the same elements: exactly, unless they are floats."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "OUS":
        strings = [text.decode() if isinstance(text, bytes) else text for text in expected.flat]
        assert list(actual.flat) == strings
        return
    assert actual.dtype == expected.dtype
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, 2**-6)  # as the onnx package's own runner does
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=rtol, atol=atol)


class Softmax(OpRun):
    """Rounds once, where the reference evaluator's own rounds after every step."""

    def _run(self, x, axis=-1):
        powers = np.exp(x.astype(float) - x.max(axis, keepdims=True))
        return ((powers / powers.sum(axis, keepdims=True)).astype(x.dtype),)


def _reference_outputs(model, feeds):
    return ReferenceEvaluator(model, new_ops=[Softmax]).run(None, feeds)


def _onnxruntime_outputs(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


# Cases that do not count as passed, each with its reason and another source for its answer.
DISPUTED = {
    r"test_logsoftmax_small_log_probability_.*_expanded(_ver18)?": (
        "The expanded nodes cannot reach the expected precision. sard equals the onnx package's"
        " reference evaluator, which misses it too.",
        _reference_outputs,
    ),
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts the overhang of `ceil_mode` as padding. sard equals ONNX Runtime, which"
        " does not.",
        _onnxruntime_outputs,
    ),
    r"test_attention_4d_causal_fp16_expanded": (
        "It expects a `Softmax` that rounds to float16 at every step. sard equals the reference"
        " evaluator with one that rounds once.",
        _reference_outputs,
    ),
}


def _as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@functools.cache
def run_case(name):
    """("passed", ""), ("refused", sard's message) or ("disputed", pattern). Raises if wrong."""
    case = node_cases()[name]
    dispute = next((pattern for pattern in DISPUTED if re.fullmatch(pattern, name)), None)
    names = [value.name for value in case.model.graph.input]
    try:
        model = Model(case.model)
        for inputs, expected in case.data_sets:
            feeds = {key: _as_array(value) for key, value in zip(names, inputs, strict=False)}
            if dispute:
                expected = DISPUTED[dispute][1](case.model, feeds)
            for rewrites in (False, True):
                outputs = model.run(feeds, rewrites=rewrites).values()
                for actual, wanted in zip(outputs, expected, strict=True):
                    assert_same(actual, _as_array(wanted), case.rtol, case.atol)
    except SardError as error:
        if error.status != UNSUPPORTED:
            raise
        return "refused", str(error)
    return ("disputed", dispute) if dispute else ("passed", "")


def _cause_of(refusal):
    """The kind of a refusal, and what it names."""
    lacking = re.findall(r"operator ([\w.]+)(?: at opset (\d+))?", refusal)
    known = {name for _, name in supported_operators()}
    if unknown := [name for name, _ in lacking if name not in known]:
        return "An operator that sard lacks", unknown[0]
    if lacking:
        return "An opset out of range", lacking[0][1]
    if found := re.search(r"(\w+)(?: '.*')?: type (\w+) is not supported", refusal):
        everyday = re.fullmatch(r"u?int(8|16|32|64)|float64|string", found[2])
        return "An element type", f"{found[2]} in {found[1]}" if everyday else found[2]
    return "Something else", refusal.split("support: ")[-1].removeprefix("the model: ")


def operator_counts():
    """How many cases use each operator, and how many of those pass."""
    total, passed = Counter(), Counter()
    for name, case in node_cases().items():
        used = {(node.domain, node.op_type) for node in case.model.graph.node}
        total.update(used)
        passed.update(used if run_case(name)[0] == "passed" else ())
    return total, passed


def operators_page():
    results = [run_case(name) for name in node_cases()]
    tally = Counter(outcome for outcome, _ in results)
    lines = [
        "## Backend tests\n",
        f"**{tally['passed']} of the {len(results)}** node tests of onnx {onnx.__version__} pass,"
        f" with rewrites on and off. sard refuses {tally['refused']}, and {tally['disputed']} are"
        f" disputed. A case declared outside opsets {FIRST_OPSET} to {LAST_OPSET} runs at the"
        " nearest of those, if the onnx checker accepts it there.\n",
        "| Refused for | Cases | Which |\n|---|---|---|",
    ]
    causes = [_cause_of(message) for outcome, message in results if outcome == "refused"]
    for kind, count in sorted(Counter(kind for kind, _ in causes).items()):
        named = sorted({what for other, what in causes if other == kind})
        lines.append(f"| {kind} | {count} | {'; '.join(named)} |")
    lines.append("\n| Disputed | Cases | Why |\n|---|---|---|")
    for pattern, (reason, _) in DISPUTED.items():
        lines.append(f"| `{pattern}` | {results.count(('disputed', pattern))} | {reason} |")
    lines.append("\n## The operators\n\nA case counts for every operator in it.\n")
    lines.append("| Operator | From opset | Cases passed |\n|---|---|---|")
    total, passed = operator_counts()
    for key, since in sorted(supported_operators().items()):
        cases = f"{passed[key]} of {total[key]}" if total[key] else "none exist"
        lines.append(f"| {'.'.join(filter(None, key))} | {since} | {cases} |")
    introduction = PAGE.read_text().split(GENERATED_PART)[0]
    return introduction + GENERATED_PART + "\n" + "\n".join(lines) + "\n"
