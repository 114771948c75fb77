"""`rldeck slurm`: keeps worker jobs in a cluster's queue."""

import logging
import re
from typing import Annotated

import typer

from rldeck.commands.options import Data, command, data_folder
from rldeck.errors import CommandError

app = typer.Typer()


@command(app)
def slurm(
    url: Annotated[str, typer.Option(envvar="RLDECK_URL", help="The server's URL, as seen from here.")],
    sbatch_args: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="-- SBATCH_ARGS", help="sbatch's options for each job, such as --time=4:00:00 --gpus=1."
        ),
    ] = None,
    worker_url: Annotated[
        str | None, typer.Option(help="The server's URL as seen from compute nodes. Default: --url.")
    ] = None,
    max_jobs: Annotated[
        int, typer.Option(min=1, max=1000, help="Most jobs at once, pending and running together.")
    ] = 4,
    name: Annotated[str, typer.Option(help="Job name in Slurm. Each kind of job needs its own.")] = "rldeck",
    slots: Annotated[
        int | None,
        typer.Option(min=1, max=1024, help="Runs that a job trains at once. Default: one per CPU."),
    ] = None,
    idle_seconds: Annotated[
        float, typer.Option(min=1, max=10**6, help="How long a job waits for more work before it ends.")
    ] = 60,
    poll_seconds: Annotated[
        float, typer.Option(min=0.1, max=3600, help="Polling interval for the server and for squeue.")
    ] = 30,
    data: Data = None,
) -> None:
    """Keep as many worker jobs in Slurm's queue as the waiting runs need.

    Run it on a login node, with a worker token in RLDECK_TOKEN. Compute nodes must share the data folder.
    """
    import math
    import os
    from contextlib import closing

    from rldeck.commands.interrupts import stop_on_signals
    from rldeck.slurm import arguments
    from rldeck.slurm.batch_script import BatchScript
    from rldeck.slurm.client import SlurmClient, find_program
    from rldeck.slurm.folder import JobFolder
    from rldeck.slurm.submitter import Submitter, SubmitterOptions
    from worker.http_connection import HttpConnection, token_from_environment

    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise CommandError(f"--name takes up to 64 letters, digits, dots, dashes and underscores: {name!r}.")
    if math.isnan(idle_seconds + poll_seconds):
        raise CommandError("--idle-seconds and --poll-seconds must be numbers.")
    passed_on = arguments.check(sbatch_args or [], os.environ)
    token, worker_url = token_from_environment(), worker_url or url
    if any(token in word for word in [worker_url, *passed_on]):
        raise CommandError(
            "Leave the token out of the arguments, where others see it. Jobs get it in a file."
        )
    # Making one checks the URL.
    HttpConnection(worker_url, token).close()
    squeue, *_ = map(find_program, ("squeue", "sbatch", "scancel"))

    worker_arguments = [f"--url={worker_url}", "--exit-when-idle", f"--idle-seconds={idle_seconds:g}"]
    worker_arguments += [f"--slots={slots}"] if slots else []
    folder = JobFolder(data_folder(data), name)
    script = BatchScript(folder, worker_arguments, passed_on, squeue)
    options = SubmitterOptions(max_jobs, slots, poll_seconds)

    _log_with_times()
    with folder.locked() as sbatch_lock, closing(HttpConnection(url, token)) as connection:
        stop = stop_on_signals(f"Stopping. The jobs stay, until you run: scancel --me --name={name}")
        Submitter(folder, script, SlurmClient(token, sbatch_lock), connection, token, options).run(stop)


def _log_with_times() -> None:
    """It runs for days, and quotes jobs' output."""
    from rldeck.commands import output

    class SanitizingFormatter(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return output.sanitize_log(super().formatMessage(record))

    handler = logging.StreamHandler()
    handler.setFormatter(SanitizingFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("rldeck").setLevel(logging.INFO)
