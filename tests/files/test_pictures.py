"""Pictures, however they were saved, read as their clean twin."""

import io
import struct
import sys

import numpy as np
import pillow_heif
import psutil
import pytest
import pyvips
import torch
from PIL import Image, ImageCms, ImageOps

from dgpst import InputError, read_picture, write_picture

from support import cie76, seeded


@pytest.fixture
def picture(astronaut):
    return Image.fromarray((astronaut[0, :, 20:140, 150:310].movedim(0, -1) * 255).round().byte().numpy())


def pixels(picture):
    return torch.from_numpy(np.array(picture)).movedim(-1, 0)[None] / 255


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("name", ["é a.PNG", "b.tif"])
def test_modes(tmp_path, picture, mode, name):
    """An alpha channel that hides nothing is no transparency."""
    picture.convert(mode).save(tmp_path / name)
    expected = pixels(picture.convert(mode).convert("RGB"))
    torch.testing.assert_close(read_picture(tmp_path / name).pixels, expected, atol=0.004, rtol=0)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_orientations(tmp_path, picture, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = orientation
    picture.save(path, exif=exif)
    assert (
        cie76(
            read_picture(path).pixels, pixels(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))))
        ).mean()
        < 0.5
    )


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


def adobe_rgb_profile():
    """Adobe RGB (1998) as an ICC matrix profile, from its published primaries and gamma."""

    def xyz(*values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(value * 65536) for value in values))

    white, curve = xyz(0.9642, 1, 0.8249), b"curv\0\0\0\0" + struct.pack(">IHH", 1, 563, 0)
    tags = {b"wtpt": white, b"rTRC": curve, b"gTRC": curve, b"bTRC": curve, b"rXYZ": xyz(0.60974, 0.31111, 0.01947)}
    tags |= {b"gXYZ": xyz(0.20528, 0.62567, 0.06087), b"bXYZ": xyz(0.14919, 0.06322, 0.74457)}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, data in tags.items():
        table, body = table + name + struct.pack(">II", start + len(body), len(data)), body + data
    header = struct.pack(">I4xI12s12x4s28x12s48x", start + len(body), 0x2100000, b"mntrRGB XYZ ", b"acsp", white[8:])
    return header + table + body


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_adobe_rgb(tmp_path, picture, name):
    profile, srgb = adobe_rgb_profile(), ImageCms.createProfile("sRGB")
    wide = ImageCms.profileToProfile(picture, srgb, io.BytesIO(profile))
    options = {"a.jpg": {"quality": 100, "subsampling": 0}, "a.webp": {"lossless": True}}.get(name, {})
    wide.save(tmp_path / name, icc_profile=profile, **options)
    twin = pixels(ImageCms.profileToProfile(Image.open(tmp_path / name), io.BytesIO(profile), srgb))
    assert cie76(read_picture(tmp_path / name).pixels, twin).mean() < 0.5
    assert cie76(twin, pixels(picture)).mean() < cie76(pixels(wide), pixels(picture)).mean() / 2


def test_a_cmyk_jpeg_with_its_profile(tmp_path, picture):
    image = pyvips.Image.new_from_array(np.array(picture), interpretation="srgb")
    image.icc_transform("cmyk", input_profile="srgb").write_to_file(tmp_path / "a.jpeg", Q=98)
    assert cie76(read_picture(tmp_path / "a.jpeg").pixels, pixels(picture)).median() < 3


def test_a_palettes_transparency(tmp_path, picture):
    picture.convert("P").save(tmp_path / "a.png", transparency=picture.convert("P").getpixel((0, 0)))
    assert torch.equal(read_picture(tmp_path / "a.png").pixels, pixels(Image.open(tmp_path / "a.png").convert("RGBA")))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.webp").write_text("old")
    with pytest.raises(InputError, match="could not be written"):
        write_picture(tmp_path / "a.webp", torch.zeros(1, 3, 1, 20_000))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.webp", "old")]


def as_vips(picture):
    return pyvips.Image.new_from_array(np.array(picture), interpretation="srgb")


@pytest.mark.parametrize("kind", ["profile", "grey", "untagged"])
def test_floating_point(tmp_path, picture, kind):
    picture = picture.convert("L") if kind == "grey" else picture
    image = pyvips.Image.new_from_array(np.array(picture, np.float32) / 255).copy()
    if kind == "profile":
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", pyvips.Image.profile_load("srgb"))
    image.copy(interpretation="b-w" if kind == "grey" else "srgb").write_to_file(tmp_path / "a.tif")
    found = read_picture(tmp_path / "a.tif")
    assert cie76(found.pixels, pixels(picture.convert("RGB"))).mean() < 0.1
    assert ["taken as sRGB" in note for note in found.notes] == ([] if kind == "profile" else [True])


def test_floats_up_to_255_are_refused(tmp_path, picture):
    picture.convert("F").save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="beyond black and white"):
        read_picture(tmp_path / "a.tif")


@pytest.mark.parametrize("space", ["labq", "labs", "lab"])
def test_lab(tmp_path, picture, space):
    as_vips(picture).icc_import(input_profile="srgb").colourspace(space).write_to_file(tmp_path / "a.tif")
    assert cie76(read_picture(tmp_path / "a.tif").pixels, pixels(picture)).mean() < (1 if space == "labq" else 0.1)


@pytest.mark.parametrize("name", ["a.heic", "named wrongly.jpg"])
def test_a_tiled_turned_heic_in_display_p3(tmp_path, picture, name):
    large, exif = picture.resize((800, 600)), Image.Exif()
    exif[0x0112], exif[315] = 6, "A. Name"
    wide = Image.fromarray(as_vips(large).icc_transform("p3", input_profile="srgb").numpy())
    options = {"exif": exif.tobytes(), "icc_profile": pyvips.Image.profile_load("p3")}
    pillow_heif.encode(
        "RGB",
        wide.size,
        wide.tobytes(),
        tmp_path / name,
        **options,
        quality=90,
        chroma=444,
        tile_size=256,
        enc_params={"preset": "ultrafast"},
    )
    found = read_picture(tmp_path / name)
    assert cie76(found.pixels, pixels(large).rot90(-1, (2, 3))).mean() < 1
    write_picture(tmp_path / "out.png", found)
    assert Image.open(tmp_path / "out.png").getexif()[315] == "A. Name"
    assert cie76(read_picture(tmp_path / "out.png").pixels, found.pixels).max() < 0.01
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:2000])
    with pytest.raises(InputError, match="is damaged"):
        read_picture(tmp_path / name)


def test_a_jpeg_without_its_end_marker(tmp_path, picture):
    picture.save(tmp_path / "whole.jpg")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:-2])
    assert torch.equal(read_picture(tmp_path / "a.jpg").pixels, read_picture(tmp_path / "whole.jpg").pixels)


def test_a_saved_selection_is_not_transparency(tmp_path, picture):
    extra = picture.convert("L")
    Image.merge("RGBX", (*picture.split(), extra)).save(tmp_path / "selection.tif")
    Image.merge("RGBA", (*picture.split(), extra)).save(tmp_path / "alpha.tif")
    assert torch.equal(read_picture(tmp_path / "selection.tif").pixels, pixels(picture))
    assert read_picture(tmp_path / "alpha.tif").pixels.shape[1] == 4


@pytest.mark.parametrize("suffix", [".webp", ".gif", ".png", ".tif"])
def test_further_frames_are_never_dropped_in_silence(tmp_path, picture, suffix):
    picture.save(path := tmp_path / f"a{suffix}", save_all=True, append_images=[ImageOps.flip(picture)])
    if suffix == ".tif":
        assert "holds 2 pictures" in read_picture(path).notes[0]
    else:
        with pytest.raises(InputError, match="is an animation"):
            read_picture(path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes that a process reads")
def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a[0].png").open("wb") as file:
        file.write(pyvips.Image.black(20_000, 10_000).write_to_buffer(".png", compression=1)[:4096])
        file.truncate(10**9)
    before = psutil.Process().io_counters().read_chars
    with pytest.raises(InputError, match="20000x10000"):
        read_picture(tmp_path / "a[0].png")
    assert psutil.Process().io_counters().read_chars - before < 10**7
