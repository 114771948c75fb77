"""Checks experiments: here if they name only what is installed, and by a probe if they name a user's code."""

from rlcore.core.errors import Problem, spec_error
from rlcore.planning.validation import ValidationRequest, ValidationResult, validate_experiment
from rlcore.spec import own_code
from webapp.accounts.models import User
from webapp.code import permissions, probes
from webapp.code.models import Code
from webapp.projects import access
from webapp.runs import inputs, memory

# Well within what proxies and clients wait for a reply.
PATIENCE_SECONDS = 20


def findings(user: User, question: ValidationRequest, patience: float = PATIENCE_SECONDS) -> ValidationResult:
    return all_findings(user, [question], patience)[0]


def all_findings(
    user: User, questions: list[ValidationRequest], patience: float = PATIENCE_SECONDS
) -> list[ValidationResult]:
    """Of questions that share their `code`. It raises `Pending` while a worker has yet to answer."""
    questions = [inputs.completed(user, question) for question in questions]
    found = without_inputs(user, questions, patience)
    for question, own in zip(questions, found, strict=True):
        inputs.check(user, question, own)
        if own.needs and (reason := memory.over_limit(own.needs.memory)):
            own.problems.append(Problem("params", reason))
    for name in {own.spec["project"] for own in found if own.plan}:
        access.check_may_add_to(user, name)
    return found


def without_inputs(
    user: User, questions: list[ValidationRequest], patience: float = PATIENCE_SECONDS
) -> list[ValidationResult]:
    """Whether or not their dataset and their first snapshot are here."""
    specs = [question.spec for question in questions]
    for spec in specs:
        permissions.check(user, spec)
    if (code := specs[0].get("code")) and not _is_stored(code):
        raise spec_error("code", "No stored code has that hash. To send a folder, give --code DIR.")
    if not any(own_code.field_with_code(spec) and not own_code.is_script(spec) for spec in specs):
        return list(map(validate_experiment, questions))
    asked = [question.model_dump(exclude_unset=True) for question in questions]
    found = list(map(ValidationResult.model_validate, probes.answer(asked, patience)))
    for own in [] if code else found:
        own.problems = list(map(_without_code, own.problems))
    return found


def _without_code(problem: Problem) -> Problem:
    if "ModuleNotFoundError" not in problem.message:
        return problem
    return problem._replace(
        message=f"{problem.message}. No code was sent: give --code DIR, or a zip on the form."
    )


def _is_stored(code: object) -> bool:
    return isinstance(code, str) and code.isalnum() and Code.objects.filter(pk=code).exists()
