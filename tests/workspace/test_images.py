import base64
import io
import random

import pytest
from PIL import Image

from keepwarm.errors import ToolError
from keepwarm.workspace import images
from keepwarm.workspace.images import MAX_BASE64, load, looks_like_image

FORMATS = [
    ("png", "RGB", {}),
    ("jpeg", "RGB", {}),
    ("jpeg", "RGB", {"progressive": True}),
    ("gif", "RGB", {"comment": "hello"}),
    ("webp", "RGB", {}),
    ("webp", "RGB", {"lossless": True}),
    ("webp", "RGBA", {}),
]


def picture(size, kind="png", mode="RGB", options=None):
    buffer = io.BytesIO()
    Image.new(mode, size, (9, 8, 7, 6)[: len(mode)]).save(buffer, kind, **options or {})
    return buffer.getvalue()


def read(tmp_path, data):
    (tmp_path / "a.png").write_bytes(data)
    return load(tmp_path / "a.png", "a.png")


def sent(found):
    return Image.open(io.BytesIO(base64.b64decode(found.image.data)))


@pytest.mark.parametrize("form", FORMATS)
def test_the_type_comes_from_the_content_and_not_the_name(tmp_path, form):
    data = picture((2000, 2), *form)
    found = read(tmp_path, data)
    assert (found.image.media_type, found.image.data) == (f"image/{form[0]}", base64.b64encode(data).decode())
    assert found.remark == ""


@pytest.mark.parametrize("form", FORMATS)
def test_an_image_that_is_too_wide_is_scaled_down(tmp_path, form):
    found = read(tmp_path, picture((9000, 90), *form))
    assert (sent(found).size, found.remark) == ((2000, 20), ", scaled down from 9000x90 to 2000x20")
    assert found.image.media_type == sent(found).get_format_mimetype()


@pytest.mark.parametrize(
    ("mode", "kind", "grey"), [("I;16", "png", 32768), ("CMYK", "jpeg", (0, 0, 0, 127)), ("L", "bmp", 128)]
)
def test_a_copy_keeps_its_shade_whatever_the_format(tmp_path, mode, kind, grey):
    buffer = io.BytesIO()
    Image.new(mode, (4000, 8), grey).save(buffer, kind)
    assert sent(read(tmp_path, buffer.getvalue())).convert("L").getpixel((1, 1)) == pytest.approx(128, abs=2)


def test_a_photograph_is_turned_the_right_way_up_as_it_is_scaled(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert sent(read(tmp_path, picture((4000, 40), "jpeg", "RGB", {"exif": exif}))).size == (20, 2000)


def test_an_image_of_too_many_bytes_is_compressed_to_fit(tmp_path):
    buffer = io.BytesIO()
    Image.frombytes("RGB", (2000, 2000), random.Random(0).randbytes(12_000_000)).save(buffer, "bmp")
    assert len(read(tmp_path, buffer.getvalue()).image.data) <= MAX_BASE64


@pytest.mark.parametrize("form", FORMATS)
def test_an_image_cut_off_within_its_pixels_is_refused(tmp_path, form):
    data = picture((8, 8), *form)
    for length in range(len(data) - 5, 12, -7):
        with pytest.raises(ToolError, match="truncated"):
            read(tmp_path, data[:length])


@pytest.mark.parametrize(("data", "cause"), [(b"<!DOCTYPE html>", "begins with '<!DOCTYPE"), (b"", "empty")])
def test_a_failed_download_is_not_an_image(tmp_path, data, cause):
    with pytest.raises(ToolError, match=cause):
        read(tmp_path, data)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_PIXELS"])
def test_an_image_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(images, limit, 63)
    with pytest.raises(ToolError, match="past the limit"):
        read(tmp_path, picture((8, 8)))


def test_images_are_known_by_suffix_and_svg_is_text(tmp_path):
    assert [looks_like_image(tmp_path / name) for name in ("a.JPG", "a.svg", "png")] == [True, False, False]
