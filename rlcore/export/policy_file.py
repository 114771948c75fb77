"""A snapshot with nothing but what acting needs, small enough to send to many machines."""

from pathlib import Path

from rlcore.algorithms.agent import load_agent, policy_weight_names
from rlcore.core.references import is_reference
from rlcore.snapshots import writer
from rlcore.snapshots.manifest import Description
from rlcore.snapshots.reader import SnapshotFile


def write(snapshot: SnapshotFile, target: Path) -> None:
    manifest = snapshot.manifest
    wanted = ("networks", "normalizer", "spaces", "wrappers")
    sections = {name: snapshot.section(name) for name in wanted if name in manifest.sections}
    # A user's own algorithm or encoder is not loaded here, so all its networks stay.
    if not any(map(is_reference, manifest.plan.spec.policy_names)):
        needed = policy_weight_names(load_agent(snapshot).algorithm)
        sections["networks"] = {
            name: tensor for name, tensor in sections["networks"].items() if name in needed
        }
    description = Description(**{name: getattr(manifest, name) for name in Description.model_fields})
    writer.write(target, description, sections)
