"""The global random generators of Python, NumPy and torch, which a user's code may draw from."""

import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rlcore.core.protocols import State


def seed(value: int) -> None:
    random.seed(value)
    np.random.seed(value)
    # An environment's own process may never load torch.
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(value)


def state_dict() -> State:
    version, words, gaussian = random.getstate()
    torch = sys.modules.get("torch")
    return {
        "python": (version, np.array(words, np.uint32), gaussian),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state().numpy() if torch else None,
        "cuda": torch.cuda.get_rng_state().numpy() if torch and torch.cuda.is_initialized() else None,
    }


def load_state_dict(state: State) -> None:
    version, words, gaussian = state["python"]
    random.setstate((version, tuple(words.tolist()), gaussian))
    np.random.set_state(state["numpy"])
    if state["torch"] is not None and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.tensor(state["torch"]))
        if state.get("cuda") is not None and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(torch.tensor(state["cuda"]))


def checksum() -> int:
    """It changes with each draw from any of them."""
    _, key, *position = np.random.get_state()
    torch = sys.modules.get("torch")
    arrays = [np.asarray(key), *([torch.get_rng_state().numpy()] if torch else [])]
    return hash((random.getstate()[1], *position, *(zlib.crc32(array.data) for array in arrays)))


@contextmanager
def isolated(value: int) -> Iterator[None]:
    """Within it they follow from this seed, and afterwards they are as before."""
    before = state_dict()
    seed(value)
    try:
        yield
    finally:
        load_state_dict(before)


class OwnGenerators:
    """Within each `with`, they go on from where the last one left them. It restores nothing afterwards."""

    def __init__(self, value: int) -> None:
        with isolated(value):
            self.__exit__()

    def __enter__(self) -> None:
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        if self._torch is not None:
            sys.modules["torch"].set_rng_state(self._torch)

    def __exit__(self, *exception: object) -> None:
        torch = sys.modules.get("torch")
        self._python, self._numpy = random.getstate(), np.random.get_state(legacy=False)
        self._torch = torch.get_rng_state() if torch else None
