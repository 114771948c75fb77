"""The commands. Modules that declare commands import the implementation lazily, so `--help` is quick."""
