"""Images for the model. Whatever a provider would refuse is refused here, before it can enter the history."""

import base64
import struct
import zlib
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.workspace.text import opened

MAX_BASE64 = 5 * 1024 * 1024
MAX_SIDE = 8000
_MAX_BYTES = MAX_BASE64 // 4 * 3
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def looks_like_image(path: Path) -> bool:
    """Whether the name is that of an image in a format that providers take."""
    return path.suffix.lower() in (".png", ".jpg", ".jpeg", ".gif", ".webp")


def load_image(path: Path, name: str) -> tuple[str, str]:
    """The media type, by content and not by name, and the image in base64."""
    with opened(path, name) as file:
        return check_image(file.read(_MAX_BYTES + 1), name)


def check_image(data: bytes, name: str) -> tuple[str, str]:
    """As `load_image`, for an image that is not in a file."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        kind, measure = "png", _png_size
    elif data.startswith(b"\xff\xd8\xff"):
        kind, measure = "jpeg", _jpeg_size
    elif data.startswith((b"GIF87a", b"GIF89a")):
        kind, measure = "gif", _gif_size
    elif data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        kind, measure = "webp", _webp_size
    else:
        found = f"it begins with {repr(data[:40])[1:]}" if data else "it is empty"
        raise ToolError(f"{name} is not a PNG, JPEG, GIF or WebP image: {found}. Inspect it with a shell command.")
    if len(data) > _MAX_BYTES:
        raise ToolError(f"{name} is past the limit for images, {MAX_BASE64 >> 20} MB in base64. Read a smaller copy.")
    try:
        width, height = measure(data)
        _check(width > 0 and height > 0)
    except (ValueError, IndexError, struct.error):
        raise ToolError(f"{name} is a truncated or damaged {kind.upper()} image. Create or fetch it again.") from None
    if max(width, height) > MAX_SIDE:
        raise ToolError(f"{name} is {width}x{height} pixels, past the limit of {MAX_SIDE} a side. Read a smaller copy.")
    return f"image/{kind}", base64.b64encode(data).decode()


def _check(sound: bool) -> None:
    if not sound:
        raise ValueError


def _png_size(data: bytes) -> tuple[int, int]:
    position, chunks = 8, [b""]
    while chunks[-1] != b"IEND":
        length, chunk = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        _check(struct.unpack_from(">I", data, end)[0] == zlib.crc32(data[position + 4 : end]))
        chunks.append(chunk)
        position = end + 4
    _check(chunks[1] == b"IHDR" and b"IDAT" in chunks)
    return struct.unpack_from(">II", data, 16)


def _jpeg_size(data: bytes) -> tuple[int, int]:
    position, width, height = 2, 0, 0
    while (marker := data[position + 1]) != 0xDA:  # The pixels begin.
        _check(data[position] == 0xFF)
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, position + 5)
        position += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", data, position + 2)[0]
    _check(data.find(b"\xff\xd9", position) >= 0)
    return width, height


def _gif_size(data: bytes) -> tuple[int, int]:
    def palette(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    position = 13 + palette(data[10])
    while (block := data[position : position + 1]) != b";":
        _check(block in (b"!", b","))
        position += 2 if block == b"!" else 11 + palette(data[position + 9])
        while data[position]:
            position += data[position] + 1
        position += 1
    return struct.unpack_from("<HH", data, 6)


def _webp_size(data: bytes) -> tuple[int, int]:
    _check(len(data) >= struct.unpack_from("<I", data, 4)[0] + 8)
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    _check(data[12:16] == b"VP8 ")
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF
