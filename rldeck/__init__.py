"""rldeck's command line. It loads torch or Django only for a command that needs them."""

__all__: list[str] = []
