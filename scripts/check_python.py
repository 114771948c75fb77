"""Exits with a message unless the pinned packages have wheels for this Python. Any Python 3 can run it."""

import platform
import sys
import sysconfig

OLDEST, NEWEST = (3, 11), (3, 14)
OLDEST_MACOS, OLDEST_GLIBC = 14, (2, 28)


def problem() -> str:
    system, machine = platform.system(), platform.machine()
    if system == "Darwin":
        if machine != "arm64":
            return "torch has no wheels for Intel Macs, nor for a Python that runs under Rosetta."
        if int(platform.mac_ver()[0].partition(".")[0]) < OLDEST_MACOS:
            return f"The pinned packages need macOS {OLDEST_MACOS} or newer."
    elif system != "Linux" or machine not in ("x86_64", "aarch64"):
        return f"The pinned packages have no wheels for {system} on {machine}."
    else:
        library, version = platform.libc_ver()
        if library != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
            return "The pinned packages need glibc {}.{} or newer.".format(*OLDEST_GLIBC)
    is_ordinary = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    if not (OLDEST <= sys.version_info[:2] <= NEWEST and is_ordinary):
        return (
            f"The pinned packages have no wheels for Python {sys.version.split(' (')[0]}. "
            "Install Python {}.{} to {}.{}, ".format(*OLDEST, *NEWEST)
            + "as with `uv python install 3.13`, or name one: make run PYTHON=PATH"
        )
    return ""


if __name__ == "__main__":
    sys.exit(problem() or None)
