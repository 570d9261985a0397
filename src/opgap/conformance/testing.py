"""Turns the cases into pytest tests."""

import atexit
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import pytest

from opgap.conformance import selection
from opgap.conformance.cases import Case
from opgap.conformance.judging import judge
from opgap.conformance.results import FAILURES, Status
from opgap.conformance.runner import operator_names
from opgap.conformance.targets import open_target
from opgap.errors import OpgapError
from opgap.kernels import UnavailableError
from opgap.registry.options import Options

__all__ = ["as_tests"]


def as_tests(
    ops: Iterable[str] = (),
    *,
    target: str | None = None,
    python: str | os.PathLike[str] | None = None,
    options: Options | None = None,
    expected_failures: str | os.PathLike[str] | None = None,
    timeout: float = 60,
) -> Callable[..., None]:
    """Returns a parametrized test function with a test for each case. Give it a name that starts with `test_`.

    The arguments are those of `conform`. A case that neither passes nor fails is skipped with its reason, and so is
    the whole function where the target cannot run.
    """
    chosen, is_expected = operator_names(ops), selection.expected_failures(expected_failures)
    try:
        running = open_target(target, chosen, None if python is None else Path(python), timeout, options)
    except UnavailableError as error:
        return pytest.mark.skip(reason=str(error))(lambda: None)
    atexit.register(running.close)
    cases = [case for op in chosen or running.operators() for case in running.cases(op)]

    @pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])
    def test(case: Case) -> None:
        (result,) = judge([case], running)
        message = f"{result.status} on {running.name}: {result.reason}"
        if result.harness_error:
            raise OpgapError(message)
        if result.status in FAILURES:
            (pytest.xfail if is_expected(case.name, result.status) else pytest.fail)(message)
        if result.status is not Status.PASS:
            pytest.skip(message)

    return test
