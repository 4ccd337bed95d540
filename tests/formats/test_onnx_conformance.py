"""ONNX's own node cases on plain tensors. Each gives the right answer or an UnsupportedError.

One that passes must pass again once mxdnn has saved it.
"""

from collections import Counter

import pytest
from node_cases import outcome, passes_in_runtime, plain_cases


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
def test_more_node_cases_pass_than_in_onnx_runtime(tmp_path):
    cases = plain_cases()
    outcomes = {case.name: outcome(case, tmp_path) for case in cases}
    verdicts = Counter(each.verdict for each in outcomes.values())
    in_runtime = sum(map(passes_in_runtime, cases))
    print(f"Of {len(cases)} cases ONNX Runtime passes {in_runtime}. mxdnn: {dict(verdicts)}")
    assert not {name: each for name, each in outcomes.items() if each.verdict.startswith("wrong")}
    assert verdicts["passed"] > in_runtime
