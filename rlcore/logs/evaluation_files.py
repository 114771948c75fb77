"""The evaluations.npz of Stable-Baselines3's EvalCallback: a row of episodes for each evaluation."""

import zipfile
import zlib

import numpy as np

from rlcore.logs.files import LogFile
from rlcore.logs.parsed import Curve, Log, UnreadableLog

MAX_BYTES = 256 * 2**20
# The names under which the callback logs the same means.
_METRICS = {
    "results": "eval/mean_reward",
    "ep_lengths": "eval/mean_ep_length",
    "successes": "eval/success_rate",
}


def read(file: LogFile) -> Log:
    log = Log([file.name])
    try:
        with file.open() as content, np.lib.npyio.NpzFile(content, allow_pickle=False) as arrays:
            assert arrays.zip
            if sum(member.file_size for member in arrays.zip.infolist()) > MAX_BYTES:
                raise UnreadableLog(f"{file.name} unpacks to over the limit of {MAX_BYTES // 2**20} MiB.")
            steps = arrays["timesteps"].astype(np.float64).ravel()
            for key in _METRICS.keys() & {"results", *arrays}:
                means = arrays[key].astype(np.float64).reshape(len(steps), -1).mean(axis=1)
                log.add(_METRICS[key], Curve(steps, means, np.zeros(len(steps)), np.arange(len(steps))))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, MemoryError, RuntimeError):
        raise UnreadableLog(f"{file.name} lacks timesteps and results as plain arrays of numbers.") from None
    return log
