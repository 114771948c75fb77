"""A stored snapshot's policy as ONNX."""

import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from rlcore.spec import own_code
from webapp.core.errors import Conflict
from webapp.core.storage import store
from webapp.runs import snapshots
from webapp.runs.models import Snapshot

TIMEOUT_SECONDS = 300
_one_at_a_time = threading.Lock()


def as_onnx(snapshot: Snapshot) -> bytes:
    """Exports the policy in a child process, as the exporter changes torch's state and keeps its memory."""
    snapshots.check_has_policy(snapshot)
    if own_code.policy_needs_code(snapshot.plan["spec"]):
        raise Conflict(
            "The server does not load a user's own algorithm or encoder. Download the snapshot, and in its "
            "code's folder call rlcore.load_policy(path, trust_code=True).export_onnx(target)."
        )
    with _one_at_a_time, tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "policy.onnx")
        try:
            with store().local_copy(snapshot.key, Path(folder)) as source:
                command = [sys.executable, "-P", "-m", "rlcore.export", str(source), str(target)]
                done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        except FileNotFoundError:
            raise Conflict(f"The snapshot file {snapshot.key} is missing from storage.") from None
        except subprocess.TimeoutExpired:
            raise Conflict(
                f"The export took over {TIMEOUT_SECONDS} s. Use export_onnx in Python instead."
            ) from None
        if done.returncode:
            raise Conflict(done.stderr.strip().rpartition("\n")[2] or "The exporter was killed.")
        return target.read_bytes()
