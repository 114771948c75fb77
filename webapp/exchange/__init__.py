"""Points in and out as files: other libraries' logs, and exports of any runs."""
