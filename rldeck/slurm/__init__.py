"""`rldeck slurm`, which runs on a login node. It imports neither torch nor Django."""
