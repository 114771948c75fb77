"""Validates experiments: here if they name only what is installed, and else by a probe on a worker."""

from typing import Any

from rlcore.core.errors import Problem, spec_error
from rlcore.planning.validation import ValidationRequest, ValidationResult, validate_experiment
from rlcore.spec import own_code
from webapp.accounts.models import Role, User
from webapp.code import permissions, probes
from webapp.code.models import Code
from webapp.projects import access
from webapp.runs import inputs, memory
from webapp.runs.footprint import storage_warnings

# Well within what proxies and clients wait for a reply.
TIMEOUT_SECONDS = 20


def validate_one(
    user: User, request: ValidationRequest, timeout: float = TIMEOUT_SECONDS
) -> ValidationResult:
    (result,) = validate_all(user, [request], timeout)
    result.warnings += storage_warnings(result)
    return result


def validate_all(
    user: User, requests: list[ValidationRequest], timeout: float = TIMEOUT_SECONDS
) -> list[ValidationResult]:
    """Validates requests that share their `code`. It raises `Pending` while a worker has yet to answer."""
    requests = [inputs.completed(user, request) for request in requests]
    results = without_inputs(user, requests, timeout)
    for request, result in zip(requests, results, strict=True):
        inputs.check(user, request, result)
        if result.needs and (reason := memory.over_limit(result.needs.memory)):
            result.problems.append(Problem("params", reason))
    for name in {result.spec["project"] for result in results if result.plan}:
        access.check_may_add_to(user, name)
    return results


def without_inputs(
    user: User, requests: list[ValidationRequest], timeout: float = TIMEOUT_SECONDS
) -> list[ValidationResult]:
    """Validates requests, whether or not their dataset and their `start_from` snapshot are here."""
    specs = [request.spec for request in requests]
    for spec in specs:
        permissions.check(user, spec)
    if (code := specs[0].get("code")) and not _is_stored(code):
        raise spec_error("code", "No stored code has that hash. To send a folder, give --code DIR.")
    if not any(own_code.needs_worker_to_validate(spec) and not own_code.is_script(spec) for spec in specs):
        return list(map(validate_experiment, requests))
    dumped = [request.model_dump(exclude_unset=True) for request in requests]
    answers = probes.answer(dumped, timeout, _project_id(user, specs[0]))
    results = list(map(ValidationResult.model_validate, answers))
    for result in [] if code else results:
        result.problems = list(map(_without_code, result.problems))
    return results


def _project_id(user: User, spec: dict[str, Any]) -> str | None:
    """The spec's project, if the user may add to it. Only then may its own workers run the user's code."""
    name = access.present_name(str(spec.get("project") or access.DEFAULT_PROJECT).strip())
    return dict(access.projects(user, Role.MEMBER).values_list("name", "id")).get(name)


def _without_code(problem: Problem) -> Problem:
    if "ModuleNotFoundError" not in problem.message:
        return problem
    return problem._replace(
        message=f"{problem.message}. No code was sent: give --code DIR, or a zip on the form."
    )


def _is_stored(code: object) -> bool:
    return isinstance(code, str) and code.isalnum() and Code.objects.filter(pk=code).exists()
