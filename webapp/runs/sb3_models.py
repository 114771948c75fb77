"""Makes a snapshot file of an uploaded Stable-Baselines3 model. Only a child process opens the model."""

import json
import subprocess
import sys
import threading
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlcore.core.errors import SnapshotError, spec_error, suggestion
from rlcore.planning.validation import ValidationRequest
from rlcore.spec import own_code
from webapp.accounts.models import User
from webapp.runs import validation

TIMEOUT_SECONDS = 300
SPEC_KEYS = (
    "name",
    "env_args",
    "wrappers",
    "frame_stack",
    "atari_preprocessing",
    "evaluation",
    "log_info",
    "tags",
)
_one_at_a_time = threading.Lock()


def is_model(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        return {"data", "policy.pth"} <= set(archive.namelist())
    return False


def convert(
    user: User, model: Path, name: str, target: Path, given: dict[str, Any], more: dict[str, Any]
) -> None:
    """`given` has its `env`, and perhaps a `project` and `code`. `more` is a part of a spec."""
    if not given.get("env"):
        raise spec_error(
            "env", f"Is required: {name} is a Stable-Baselines3 model, which does not name its own."
        )
    if unknown := (more := own_code.lowercase_keys(more)).keys() - SPEC_KEYS:
        raise spec_error(
            f"spec.{min(unknown)}", f"Cannot be set for a model. {suggestion(min(unknown), SPEC_KEYS)}"
        )
    # PPO takes every space, so this finds only what is wrong with the environment.
    experiment = more | given | {"algorithm": "ppo", "steps": 1, "action_masks": False}
    result = validation.without_inputs(user, [ValidationRequest(experiment=experiment)])[
        0
    ].raise_for_problems()
    spec = {key: value for key, value in result.spec.items() if key not in ("snapshots", "videos")}
    request = json.dumps({"spec": spec | {"name": more.get("name")}, "spaces": result.spaces})
    command = [sys.executable, "-P", "-m", "rlcore.sb3", str(model), str(target)]
    try:
        with _one_at_a_time:
            done = subprocess.run(
                command, input=request, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
            )
    except subprocess.TimeoutExpired:
        raise SnapshotError(f"{name} could not be read within {TIMEOUT_SECONDS} s.") from None
    if done.returncode:
        raise SnapshotError(f"{name} cannot be taken. {done.stdout.strip() or 'It crashed its reader.'}")
