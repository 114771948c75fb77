"""Reports a run that trains elsewhere: points go to a file first, and from there to the server."""
