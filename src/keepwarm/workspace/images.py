"""Images for the model. Before one enters the history, it is scaled down or refused if a provider would refuse it."""

import base64
import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Image
from keepwarm.workspace.text import opened

if TYPE_CHECKING:
    from PIL.Image import Image as Pixels

MAX_FILE_BYTES = 64 << 20
MAX_PIXELS = 100_000_000
MAX_BASE64 = 5 << 20
# Anthropic takes 8,000 pixels a side, but only this many once a request holds over 20 images. An image cannot be
# scaled again later without breaking the prefix.
MAX_SIDE = 2_000

_MAX_BYTES = MAX_BASE64 // 4 * 3
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")
_SENT_AS_THEY_ARE = ("PNG", "JPEG", "GIF", "WEBP")
_FORMATS = (*_SENT_AS_THEY_ARE, "BMP", "TIFF")


class UnfitImage(ToolError):
    """An image that cannot be sent. The remedy is for whoever has its file."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}.")
        self.cause = cause


class Picture(Struct, frozen=True):
    """An image that can be sent."""

    image: Image
    remark: str = ""  # how it differs from the original, to follow its name: ", scaled down from …"


def looks_like_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def load(path: Path, name: str) -> Picture:
    """The image in a file, which messages call `name`."""
    with opened(path, name) as file:
        return fit(file.read(MAX_FILE_BYTES + 1), name)


def fit(data: bytes, name: str) -> Picture:
    """The same bytes if providers take them, and otherwise a smaller copy. The content decides the media type."""
    from PIL.Image import DecompressionBombError

    if len(data) > MAX_FILE_BYTES:
        raise UnfitImage(f"{name} is past the limit for images, {MAX_FILE_BYTES >> 20} MB", "Use a smaller copy")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _fit(data)
    except (DecompressionBombError, MemoryError):
        raise UnfitImage(f"{name} is past the limit for images, {MAX_PIXELS:,} pixels", "Use a smaller copy") from None
    except Exception as error:  # Pillow has no one class for a file that it cannot read.
        found = f"it begins with {repr(data[:40])[1:]}" if data else "it is empty"
        raise UnfitImage(
            f"{name} is not a PNG, JPEG, GIF, WebP, BMP or TIFF image, or is truncated or damaged: {found}",
            "Create or fetch it again",
        ) from error


def _fit(data: bytes) -> Picture:
    import PIL.Image

    PIL.Image.open(io.BytesIO(data), formats=_FORMATS).verify()  # This uses the image up, so it is opened twice.
    pixels = PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
    if pixels.width * pixels.height > MAX_PIXELS:
        raise PIL.Image.DecompressionBombError
    kind = "JPEG" if pixels.format == "MPO" else str(pixels.format)  # Phones save a JPEG with further pictures in it.
    if kind in _SENT_AS_THEY_ARE and max(pixels.size) <= MAX_SIDE and len(data) <= _MAX_BYTES:
        pixels.load()
        return Picture(_image(kind, data))
    return _smaller_copy(pixels, is_photograph=kind == "JPEG")


def _smaller_copy(pixels: "Pixels", is_photograph: bool) -> Picture:
    from PIL.ImageOps import exif_transpose

    exif_transpose(pixels, in_place=True)  # The copy will not say which way is up.
    original = pixels.size
    if pixels.mode.startswith("I;16"):
        pixels = pixels.convert("I").point(lambda level: level / 256).convert("L")
    mode = "RGBA" if pixels.has_transparency_data else "RGB"
    if pixels.mode not in (mode, "L"):
        pixels = pixels.convert(mode)
    pixels.thumbnail((MAX_SIDE, MAX_SIDE))
    remark = ""
    if pixels.size != original:
        remark = f", scaled down from {original[0]}x{original[1]} to {pixels.width}x{pixels.height}"
    if not is_photograph:
        lossless = _saved(pixels, "PNG")
        if len(lossless) <= _MAX_BYTES:
            return Picture(_image("PNG", lossless), remark)
    # At this quality even noise stays under a byte a pixel, which is within the limit.
    return Picture(_image("JPEG", _saved(_on_white(pixels), "JPEG", quality=80)), remark)


def _on_white(pixels: "Pixels") -> "Pixels":
    import PIL.Image

    if pixels.mode != "RGBA":
        return pixels
    paper = PIL.Image.new("RGB", pixels.size, "white")
    paper.paste(pixels, mask=pixels)
    return paper


def _saved(pixels: "Pixels", kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    pixels.save(buffer, kind, icc_profile=None, comment=b"", **options)
    return buffer.getvalue()


def _image(kind: str, data: bytes) -> Image:
    return Image(f"image/{kind.lower()}", base64.b64encode(data).decode())
