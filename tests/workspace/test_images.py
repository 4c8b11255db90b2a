import base64
import io

import pytest
from PIL import Image

from keepwarm.errors import ToolError
from keepwarm.workspace.images import load_image, looks_like_image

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
    return load_image(tmp_path / "a.png", "a.png")


@pytest.mark.parametrize("form", FORMATS)
def test_the_type_comes_from_the_content_and_not_the_name(tmp_path, form):
    data = picture((8000, 2), *form)
    assert read(tmp_path, data) == (f"image/{form[0]}", base64.b64encode(data).decode())


@pytest.mark.parametrize("form", FORMATS)
def test_an_image_that_is_too_wide_is_refused(tmp_path, form):
    with pytest.raises(ToolError, match="8001x2 pixels"):
        read(tmp_path, picture((8001, 2), *form))


@pytest.mark.parametrize("form", FORMATS)
def test_an_image_cut_off_anywhere_is_refused(tmp_path, form):
    data = picture((8, 8), *form)
    for length in range(len(data) - 1, 12, -7):
        with pytest.raises(ToolError, match="truncated"):
            read(tmp_path, data[:length])


@pytest.mark.parametrize(("data", "cause"), [(b"<!DOCTYPE html>", "begins with '<!DOCTYPE"), (b"", "empty")])
def test_a_failed_download_is_not_an_image(tmp_path, data, cause):
    with pytest.raises(ToolError, match=cause):
        read(tmp_path, data)


def test_an_image_past_the_size_limit_is_refused(tmp_path):
    with pytest.raises(ToolError, match="5 MB"):
        read(tmp_path, picture((8, 8)) + bytes(4_000_000))


def test_images_are_known_by_suffix_and_svg_is_text(tmp_path):
    assert [looks_like_image(tmp_path / name) for name in ("a.JPG", "a.svg", "png")] == [True, False, False]
