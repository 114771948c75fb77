"""Which files are logs to import. It imports no Django, since the command line asks too."""

import re

DESCRIPTION = "monitor.csv, progress.csv or a TensorBoard event file"
# With room for what a browser or a file manager adds to a copy, as in "monitor (1).csv".
PATTERNS = {"events": r"tfevents", "monitor": r"monitor[^.]*\.csv$", "progress": r"^progress[^.]*\.csv$"}


def kind(file_name: str) -> str | None:
    """The kind of log that a file's name shows.

    None also for hidden files, such as macOS's `._monitor.csv`.
    """
    matching = (name for name, pattern in PATTERNS.items() if re.search(pattern, file_name, re.IGNORECASE))
    return None if file_name.startswith(".") else next(matching, None)
