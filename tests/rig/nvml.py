"""Stands in for NVIDIA's driver, with the errors that its documentation lists for each kind of device."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import pynvml


class Card(NamedTuple):
    uuid: str
    slices: tuple[str, ...] = ()
    capability: tuple[int, int] = (8, 0)
    used: int = 0
    errors: tuple[tuple[str, int], ...] = ()
    """By the end of a function's name, the code with which it fails."""


def functions(cards: list[Card], driver: str = "580.65", cuda: int = 13000) -> dict[str, Any]:
    """Replacements for pynvml's own."""

    def by_uuid(uuid: str) -> Card:
        (card,) = (card for card in cards if uuid in (card.uuid, *card.slices))
        return card

    def mig_slice(card: Card, index: int) -> Card:
        if index >= len(card.slices):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return Card(card.slices[index])

    def failing(name: str, answer: Any) -> Any:
        def call(card: Card, *arguments: Any) -> Any:
            if code := dict(card.errors).get(name):
                raise pynvml.NVMLError(code)
            return answer(card, *arguments)

        return call

    of_a_card = {
        "UUID": lambda card: card.uuid,
        "Name": lambda card: f"Card {card.uuid[4]}",
        "CudaComputeCapability": lambda card: card.capability,
        "MaxMigDeviceCount": lambda card: 7 if card.slices else 0,
        "MigDeviceHandleByIndex": mig_slice,
        "MemoryInfo": lambda card: SimpleNamespace(used=card.used),
        "UtilizationRates": lambda card: SimpleNamespace(gpu=40),
    }
    return {f"nvmlDeviceGet{name}": failing(name, answer) for name, answer in of_a_card.items()} | {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: len(cards),
        "nvmlDeviceGetHandleByIndex": lambda index: failing("Handle", lambda card: card)(cards[index]),
        "nvmlDeviceGetHandleByUUID": by_uuid,
        "nvmlSystemGetDriverVersion": lambda: driver,
        "nvmlSystemGetCudaDriverVersion": lambda: cuda,
    }
