"""Writes a snapshot's policy as ONNX, so that a server need not load the exporter: SNAPSHOT TARGET."""

import logging
import sys
from pathlib import Path

from rlcore.algorithms.agent import load_agent
from rlcore.core.errors import RLCoreError
from rlcore.export.policy import TrainedPolicy
from rlcore.snapshots.reader import SnapshotFile

logging.disable(logging.WARNING)
try:
    snapshot = SnapshotFile(Path(sys.argv[1]), "The snapshot")
    TrainedPolicy(load_agent(snapshot), snapshot.manifest.plan.spec).export_onnx(sys.argv[2])
except RLCoreError as error:
    sys.exit(str(error))
