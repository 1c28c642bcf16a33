"""Pictures, however they were saved, read as their clean twin."""

import numpy as np
import pytest
import pyvips
import torch
from PIL import Image, ImageOps
from support import cie76, seeded

from dgpst import InputError, files, read_picture, write_picture


@pytest.fixture
def picture(astronaut):
    return Image.fromarray((astronaut[0, :, 20:140, 150:310].movedim(0, -1) * 255).round().byte().numpy())


def pixels(picture):
    return torch.from_numpy(np.array(picture)).movedim(-1, 0)[None] / 255


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("name", ["é a.PNG", "b.tif"])
def test_modes(tmp_path, picture, mode, name):
    picture.convert(mode).save(tmp_path / name)
    expected = pixels(picture.convert(mode).convert("RGBA" if "A" in mode else "RGB"))
    torch.testing.assert_close(read_picture(tmp_path / name).pixels, expected, atol=0.004, rtol=0)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_orientations(tmp_path, picture, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = orientation
    picture.save(path, exif=exif)
    assert cie76(read_picture(path).pixels, pixels(ImageOps.exif_transpose(Image.open(path)))).mean() < 0.5


@pytest.mark.parametrize(("profile", "depth", "name"), [("p3", 8, "a.png"), ("p3", 16, "a.tif"), ("cmyk", 8, "a.tif")])
def test_colour_profiles(tmp_path, picture, profile, depth, name):
    image = pyvips.Image.new_from_array(np.array(picture), interpretation="srgb")
    image.icc_transform(profile, input_profile="srgb", depth=depth).write_to_file(tmp_path / name)
    assert cie76(read_picture(tmp_path / name).pixels, pixels(picture)).median() < (3 if profile == "cmyk" else 0.5)


@pytest.mark.parametrize("name", ["a.png", "a.TIFF"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_and_alpha_round_trip(tmp_path, name, channels):
    image = (seeded(1, channels, 300, 7) * 65535).round() / 65535
    write_picture(tmp_path / name, image, 16)
    found = read_picture(tmp_path / name)
    assert found.bits == 16 and torch.equal(found.pixels, image.expand_as(found.pixels))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_picture_is_named(tmp_path, picture, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    picture.save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=f"cut{suffix} is damaged"):
        read_picture(path)


def test_the_size_limit(tmp_path, picture, monkeypatch):
    picture.save(tmp_path / "a.png")
    monkeypatch.setattr(files, "MOST_PIXELS", 1000)
    with pytest.raises(InputError, match="160x120"):
        read_picture(tmp_path / "a.png")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.webp").write_text("old")
    with pytest.raises(InputError, match="could not be written"):
        write_picture(tmp_path / "a.webp", torch.zeros(1, 3, 1, 20_000))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.webp", "old")]
