"""The command line. A module that declares commands imports their work only when one is run."""
