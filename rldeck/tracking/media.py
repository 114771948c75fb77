"""Writes a script's pictures and videos as files that a browser shows. A library loads when needed."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any


def _as_bytes(image: Any) -> Any:
    import numpy as np

    pixels = np.asarray(image.detach().cpu() if hasattr(image, "detach") else image)
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4)):
        raise ValueError(
            f"an image is shaped (height, width) or (height, width, channels), not {pixels.shape}"
        )
    highest = 255 if pixels.dtype.kind in "iu" else 1
    if not ((pixels >= 0) & (pixels <= highest)).all():
        raise ValueError("an image holds whole numbers from 0 to 255, or floats from 0 to 1")
    pixels = pixels.astype(np.uint8) if highest == 255 else (pixels * 255.0).round().astype(np.uint8)
    return np.atleast_3d(pixels).repeat(3, axis=2) if pixels.ndim == 2 or pixels.shape[2] == 1 else pixels


def write_image(image: Any, path: Path) -> None:
    if hasattr(image, "savefig"):
        image.savefig(path, format="png")
        return
    from PIL import Image

    (image if isinstance(image, Image.Image) else Image.fromarray(_as_bytes(image))).save(path, "PNG")


def write_video(frames: Iterable[Any], path: Path, fps: float) -> None:
    import av

    with av.open(str(path), "w", format="webm") as container:
        options = {"crf": "32", "b": "0", "deadline": "realtime", "cpu-used": "8"}
        stream = container.add_stream("libvpx-vp9", Fraction(fps).limit_denominator(1000), options)
        assert isinstance(stream, av.VideoStream)
        count = 0
        for count, frame in enumerate(frames, 1):
            pixels = _as_bytes(frame)[..., :3].copy()
            if count == 1:
                stream.height, stream.width = pixels.shape[:2]
                stream.pix_fmt = "yuv420p"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        if not count:
            raise ValueError("the video has no frame")
        container.mux(stream.encode())
