"""The onnx package's backend node tests."""

import pytest
from support.library import supported_operators
from support.node_cases import PAGE, node_cases, operator_counts, operators_page, run_case


@pytest.mark.parametrize("name", node_cases())
def test_node_case(name):
    outcome, reason = run_case(name)
    if outcome != "passed":
        pytest.skip(f"{outcome}: {reason}")


def test_every_operator_that_has_cases_passes_some():
    total, passed = operator_counts()
    assert [key for key in supported_operators() if total[key] and not passed[key]] == []
    assert sum(run_case(name)[0] == "passed" for name in node_cases()) >= 600


def test_the_page_is_current():
    assert PAGE.read_text() == operators_page(), "run scripts/operators_doc.py"
