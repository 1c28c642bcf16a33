"""A result keeps its source's profile, gamut and metadata, in every format."""

import numpy as np
import pytest
import pyvips
import torch
from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from dgpst import InputError, read_picture, write_picture

from support import seeded

SUFFIXES = [".jpg", ".png", ".webp", ".tif"]
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:tiff="t" xmlns:exif="e" xmlns:photoshop="p" xmlns:dc="d" xmlns:crs="c" tiff:Orientation="6"
exif:GPSLatitude="51,30N" crs:Exposure2012="+1"><dc:rights>A &amp; B</dc:rights><photoshop:City>Bath</photoshop:City>
</rdf:Description></rdf:RDF></x:xmpmeta>"""
ARTIST = "Zoë Śmith".encode()


def credited(path):
    exif, picture = Image.Exif(), Image.fromarray((seeded(24, 32, 3) * 255).byte().numpy())
    exif.update({Base.Artist: ARTIST, Base.Copyright: "(c) 2026", Base.Orientation: 6})
    exif.update({IFD.Exif: {Base.DateTimeOriginal: "2026:05:04 03:02:01"}, IFD.GPSInfo: {1: "N", 2: (51.0, 30.0, 0.0)}})
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    exif.update({700: XMP} if path.suffix == ".tif" else {})
    profile = pyvips.Image.profile_load("srgb")
    picture.save(
        path,
        exif=exif.tobytes(),
        dpi=(300, 300),
        xmp=XMP,
        pnginfo=text,
        icc_profile=profile,
    )
    # Pillow's TIFF writer keeps only ASCII.
    path.write_bytes(path.read_bytes().replace(b"Zo?? ??mith", ARTIST))
    return read_picture(path)


@pytest.mark.parametrize("keep_location", [False, True])
@pytest.mark.parametrize(("before", "after"), [*((".jpg", s) for s in SUFFIXES), (".png", ".jpg"), (".tif", ".png")])
def test_metadata(tmp_path, before, after, keep_location):
    source = credited(tmp_path / f"in{before}")
    write_picture(out := tmp_path / f"out{after}", source.pixels, source=source, keep_location=keep_location)
    written, found = Image.open(out), read_picture(out)
    exif, xmp = written.getexif(), pyvips.Image.new_from_file(out).get("xmp-data")
    assert (exif[Base.Artist].encode("latin-1"), exif[Base.Copyright]) == (ARTIST, "(c) 2026")
    assert exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2026:05:04 03:02:01"
    assert written.info.get("dpi", (exif.get(Base.XResolution),) * 2) == pytest.approx((300, 300), abs=0.1)
    assert written.info["icc_profile"] == pyvips.Image.profile_load("srgb") and exif[Base.Orientation] == 1
    assert written.size == (24, 32) and (after == ".jpg" or torch.equal(found.pixels, source.pixels))
    assert b"A &amp; B" in xmp and b"Orientation" not in xmp and b"Exposure" not in xmp and found.notes == ()
    assert [bool(exif.get_ifd(IFD.GPSInfo)), b"51,30N" in xmp, b"Bath" in xmp] == [keep_location] * 3


def test_a_credit_in_png_text_or_iptc_alone(tmp_path):
    text, record = PngImagePlugin.PngInfo(), b"\x1c\x02\x50\0\x07A. Name"
    text.add_text("Author", "A. Name")
    iptc = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + len(record).to_bytes(4, "big") + record
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png", pnginfo=text)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", extra=b"\xff\xed" + (len(iptc) + 2).to_bytes(2, "big") + iptc)
    for name in ("a.png", "a.jpg"):
        write_picture(tmp_path / "out.png", read_picture(tmp_path / name))
        assert Image.open(tmp_path / "out.png").getexif()[Base.Artist] == "A. Name"


def test_damaged_metadata_costs_no_picture(tmp_path):
    Image.new("RGB", (8, 8), "white").save(tmp_path / "a.jpg", xmp=b"<x:xmpmeta><unclosed")
    found = read_picture(tmp_path / "a.jpg")
    assert found.pixels.min() == 1 and "metadata" in found.notes[0]


def tagged(path, values, profile):
    image = pyvips.Image.new_from_array(values, interpretation="auto").copy()
    image = image.copy(interpretation="cmyk") if profile == "cmyk" else image
    image.set_type(pyvips.GValue.blob_type, "icc-profile-data", pyvips.Image.profile_load(profile))
    image.write_to_file(path)
    return read_picture(path)


@pytest.mark.parametrize(
    ("profile", "kind", "bands"), [("p3", np.uint8, 3), ("p3", np.uint16, 4), ("cmyk", np.uint8, 4)]
)
def test_untouched_pixels_are_the_files_own_and_changed_ones_have_their_colour(tmp_path, profile, kind, bands):
    values = (seeded(20, 30, bands).numpy() * np.iinfo(kind).max).astype(kind)
    source = tagged(tmp_path / "in.tif", values, profile)
    result = source.pixels.clone()
    result[:, :3, :10] = 0.5
    write_picture(tmp_path / "out.tif", result, source=source)
    written = pyvips.Image.new_from_file(tmp_path / "out.tif")
    assert written.get("icc-profile-data") == pyvips.Image.profile_load(profile)
    assert np.array_equal(written.numpy()[10:], values[10:])
    grey = pyvips.Image.new_from_array(np.full((1, 1, 3), 32768, np.uint16), interpretation="rgb16")
    expected = grey.icc_transform(profile, input_profile="srgb", depth=8 * values.itemsize).numpy()
    assert np.abs(written.numpy()[:10, :, : expected.size] - expected.astype(float)).max() < np.iinfo(kind).max / 200


def test_a_slightly_changed_colour_stays_outside_srgb(tmp_path):
    source = tagged(tmp_path / "in.png", np.full((4, 4, 3), (0, 230, 0), np.uint8), "p3")
    write_picture(tmp_path / "out.png", source.pixels * 0.99, source=source)
    assert np.abs(np.array(Image.open(tmp_path / "out.png")) - np.array([0, 228, 0])).max() < 4


def test_alpha_that_hides_nothing_goes_into_a_jpeg_and_other_alpha_is_refused(tmp_path):
    write_picture(tmp_path / "a.jpg", torch.ones(1, 4, 8, 8))
    assert read_picture(tmp_path / "a.jpg").pixels.min() == 1
    with pytest.raises(InputError, match="has transparency"):
        write_picture(tmp_path / "a.jpg", seeded(1, 4, 8, 8))


def test_other_programs_find_the_xmp_of_a_png(tmp_path):
    write_picture(tmp_path / "b.png", credited(tmp_path / "a.jpg"))
    assert b"<dc:rights>A &amp; B</dc:rights>" in Image.open(tmp_path / "b.png").info["xmp"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_iptc_is_kept_as_xmp(tmp_path, suffix):
    said = [(110, b"Caf\xe9 <&> Press"), (55, b"20260504"), (25, b"red"), (25, b"hat"), (90, b"Bath")]
    records = b"".join(bytes([28, 2, record, 0, len(text)]) + text for record, text in said)
    segment = b"Photoshop 3.0\x008BIM\4\4\0\0" + len(records).to_bytes(4, "big") + records
    Image.new("RGB", (8, 8)).save(
        tmp_path / "a.jpg", extra=b"\xff\xed" + (len(segment) + 2).to_bytes(2, "big") + segment
    )
    write_picture(tmp_path / f"b{suffix}", read_picture(tmp_path / "a.jpg"))
    xmp = Image.open(tmp_path / f"b{suffix}").info["xmp"].decode()
    assert all(f">{text}<" in xmp for text in ("Café &lt;&amp;&gt; Press", "2026-05-04", "red", "hat"))
    assert "Bath" not in xmp


def test_damaged_xmp_costs_only_itself(tmp_path):
    credited(file := tmp_path / "a.jpg")
    file.write_bytes(file.read_bytes().replace(b"&amp;", b"& and"))
    write_picture(tmp_path / "b.jpg", source := read_picture(file))
    result = Image.open(tmp_path / "b.jpg")
    assert "damaged XMP" in source.notes[0]
    assert (result.getexif()[Base.Copyright], result.info["dpi"]) == ("(c) 2026", (300, 300))


def test_xmp_that_a_jpeg_cannot_hold_is_named(tmp_path, caplog):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.webp", xmp=XMP.replace(b"A &amp; B", b"x" * 70_000))
    write_picture(tmp_path / "b.jpg", read_picture(tmp_path / "a.webp"))
    assert "more than a JPEG holds" in caplog.text


@pytest.mark.parametrize("dpi", [None, 300])
@pytest.mark.parametrize("suffix", [".webp", ".avif", ".tif"])
def test_dpi_that_only_exif_gives_or_nothing_does(tmp_path, suffix, dpi):
    exif = Image.Exif()
    exif.update({Base.XResolution: dpi, Base.YResolution: dpi, Base.ResolutionUnit: 2} if dpi else {})
    Image.new("RGB", (16, 16)).save(tmp_path / f"a{suffix}", exif=exif)
    write_picture(tmp_path / "b.jpg", read_picture(tmp_path / f"a{suffix}"))
    assert Image.open(tmp_path / "b.jpg").info["dpi"] == (dpi or 72,) * 2


def test_a_big_tiff_has_its_credit_and_no_alpha_from_a_saved_selection(tmp_path):
    Image.new("RGBX", (8, 8), (9, 9, 9, 0)).save(tmp_path / "a.tif", big_tiff=True, artist="Ann")
    write_picture(tmp_path / "b.png", tmp_path / "a.tif")
    result = Image.open(tmp_path / "b.png")
    assert (result.mode, result.getexif()[Base.Artist]) == ("RGB", "Ann")
    (tmp_path / "a.tif").write_bytes(b"II*\0")
    with pytest.raises(InputError, match="damaged"):
        read_picture(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".png", ".avif"])
def test_colours_that_are_named_by_number(tmp_path, suffix):
    def read(primaries, transfer):
        chunks, file = PngImagePlugin.PngInfo(), tmp_path / f"a{suffix}"
        chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
        Image.new("RGB", (16, 16), (180, 100, 80)).save(file, pnginfo=chunks)
        file.write_bytes(file.read_bytes().replace(b"nclx\0\1\0\x0d", b"nclx" + bytes([0, primaries, 0, transfer])))
        return read_picture(file).pixels[0, :, 0, 0] * 255

    assert read(1, 13).tolist() == pytest.approx([180, 100, 80], abs=2)
    assert read(12, 13).tolist() == pytest.approx([193, 95, 74], abs=2)
    with pytest.raises(InputError, match="HDR"):
        read(9, 16)
