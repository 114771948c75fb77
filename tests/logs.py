"""Small logs in other libraries' formats. The event files are written by TensorBoard's own writer."""

import io
import json
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from torch.utils.tensorboard import SummaryWriter

from rlcore.logs.files import LogFile

START = 1_700_000_000


def events(*rows, began=START, text=None, **options):
    """Each row is a step, and the values at it by metric. They are a second apart."""
    with tempfile.TemporaryDirectory() as folder:
        with SummaryWriter(folder, **options) as writer:
            if text:
                writer.add_text("hyperparameters", text, walltime=began)
            for seconds, (step, values) in enumerate(rows, 1):
                for name, value in values.items():
                    writer.add_scalar(name, value, step, walltime=began + seconds)
        return _dated(max(Path(folder).iterdir(), key=lambda file: file.stat().st_size).read_bytes(), began)


def _dated(content, began):
    """The writer stamps its first records with the time of day."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    source, target = io.BytesIO(content), io.BytesIO()
    while head := source.read(12):
        event = Event.FromString(source.read(int.from_bytes(head[:8], "little") + 4)[:-4])
        if not event.HasField("summary"):
            event.wall_time = began
        RecordWriter(target).write(event.SerializeToString())
    return target.getvalue()


def curve(name, values, first_step=100):
    return [(first_step + 100 * index, {name: value}) for index, value in enumerate(values)]


def monitor(returns, began=START, env="CartPole-v1"):
    """Episodes of 100 steps and one second."""
    rows = [f"{value},100,{seconds}\n" for seconds, value in enumerate(returns, 1)]
    return f"#{json.dumps({'t_start': began, 'env_id': env})}\nr,l,t\n{''.join(rows)}"


def progress(*rows, header="time/total_timesteps,rollout/ep_rew_mean"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def _as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def log_files(tree):
    contents = {PurePosixPath(path): _as_bytes(content) for path, content in tree.items()}
    return [
        LogFile(path, len(content), lambda content=content: io.BytesIO(content))
        for path, content in contents.items()
    ]


def tar(tree):
    target = io.BytesIO()
    with tarfile.open(fileobj=target, mode="w") as archive:
        for file in log_files(tree):
            member = tarfile.TarInfo(str(file.path))
            member.size = file.size
            archive.addfile(member, file.open())
    return target.getvalue()
