"""The parts of `make mutate` that work without mutmut, which CI does not install."""

import pytest

from scripts.mutate.mutant import Mutant
from scripts.mutate.targets import ROOT, MutationTarget, load_targets
from scripts.mutate.workspace import expose


@pytest.mark.parametrize("name", load_targets())
def test_a_target_names_functions_and_tests_that_exist(name):
    target = load_targets()[name]
    assert target.files()
    for test in target.tests:
        path, _, function = test.partition("::")
        assert f"def {function or 'test_'}" in (ROOT / path).read_text()


def test_a_pattern_that_matches_no_function_is_an_error():
    with pytest.raises(SystemExit, match="matches renamed"):
        MutationTarget({"rlcore/data/returns.py": ["*", "renamed"]}, []).files()


def test_only_the_chosen_functions_are_left_without_a_decorator():
    source = "class A:\n @outer\n @inner(1)\n def a_loss(): pass\n def act(): pass"
    assert [line.strip() for line in expose(source, ["*_loss"]).splitlines() if line] == [
        *("class A:", "def a_loss():", "pass", "a_loss = inner(1)(a_loss)", "a_loss = outer(a_loss)"),
        *("@lambda function: function", "def act():", "pass"),
    ]


def test_a_change_is_the_differing_tokens_with_three_on_each_side():
    mutant = Mutant("a.py", "f", "return -torch.minimum(a * b, c)", "return -torch.maximum(a * b, c)")
    assert mutant.change == "-torch.minimum(a * => -torch.maximum(a *"
