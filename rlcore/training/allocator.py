"""Has glibc keep the memory that a gradient step frees, which the next step needs again."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# The most that glibc allows. A larger block has pages of its own, so a replay buffer can grow in place.
OWN_PAGES_FROM_BYTES = 32 * 2**20
KEPT_BYTES = 512 * 2**20


def keep_freed_memory() -> None:
    """Otherwise a convolutional network spends an eighth of its time on page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, OWN_PAGES_FROM_BYTES)
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
