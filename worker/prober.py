"""Has a trainer process check experiments that name a user's own code."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from rlcore.planning.validation import ValidationRequest
from webapp.code.models import Probe
from webapp.jobs.leases import Turn
from worker import errand, workspace
from worker.host import Host


def probe(host: Host, probe_id: str, number: int) -> None:
    errand.carry_out(host, Turn(Probe, probe_id, number), partial(_probe, host))


def _probe(host: Host, row: Probe, folder: Path, ask: errand.Ask) -> dict[str, Any]:
    questions = json.loads(row.questions)
    code = ValidationRequest.model_validate(questions[0]).spec.get("code")
    order = workspace.prepare(host, {"code": code}, folder) | {"trusted": True, "probe": questions}
    return {"findings": json.dumps(ask(order)["findings"])}
