"""What a programmer would naturally pass gives the tensor's result, and the rest is named."""

import numpy as np
import pytest
import torch
from PIL import Image

from dgpst import Amounts, InputError, InstantEngine, Settings, read_picture, write_picture
from dgpst.files.given import as_image, as_mask

from support import seeded

LEVELS = (seeded(10, 12, 3) * 255).byte()
IMAGE = LEVELS.movedim(-1, 0)[None] / 255
ON = seeded(10, 12) > 0.5


@pytest.mark.parametrize(
    "given",
    [
        *(IMAGE[0], IMAGE.double(), IMAGE.movedim(1, -1), LEVELS, LEVELS.movedim(-1, 0), IMAGE.numpy()),
        *(LEVELS.numpy(), LEVELS.numpy() / 255, LEVELS.numpy().astype(">u2") * 257, LEVELS.flip(2).numpy()[..., ::-1]),
        *(Image.fromarray(LEVELS.numpy()), Image.fromarray(LEVELS.numpy()).convert("RGBA")),
    ],
)
def test_pictures(tmp_path, given):
    torch.testing.assert_close(as_image(given, "picture"), IMAGE)
    write_picture(tmp_path / "a.png", given)
    for stored in (tmp_path / "a.png", str(tmp_path / "a.png"), read_picture(tmp_path / "a.png")):
        assert torch.equal(as_image(stored, "picture"), IMAGE)


def test_a_pil_image_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(LEVELS.numpy()).save(tmp_path / "a.png", exif=exif)
    assert torch.equal(as_image(Image.open(tmp_path / "a.png"), "picture"), IMAGE.rot90(-1, (2, 3)))


@pytest.mark.parametrize(
    "given",
    [
        ON,
        ON[None].float(),
        ON[None, None],
        ON.long(),
        ON.byte() * 255,
        ON.numpy()[..., None],
        Image.fromarray(ON.numpy()),
        Image.fromarray(ON.byte().numpy()),
    ],
)
def test_masks(given):
    assert torch.equal(as_mask(given, "mask"), ON[None, None].float())


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (IMAGE * 255, "scale them to 0 to 1"),
        (IMAGE * 2 - 1, "scale them to 0 to 1"),
        (IMAGE * torch.nan, "NaN"),
        (LEVELS.long(), "int64"),
        ([[0.5]], "is a list"),
        (torch.zeros(1, 2, 10, 12), "shape"),
    ],
)
def test_the_rest_is_named(given, words):
    for convert in (as_image, as_mask):
        with pytest.raises(InputError, match=words):
            convert(given[:, :1] if convert is as_mask and words in ("NaN", "scale them to 0 to 1") else given, "input")


def test_a_batch_is_not_written_as_its_first_picture(tmp_path):
    with pytest.raises(InputError, match="batch of 2"):
        write_picture(tmp_path / "a.png", IMAGE.expand(2, -1, -1, -1))
    with pytest.raises(InputError, match="8 or 16 bits"):
        write_picture(tmp_path / "a.png", IMAGE, 12)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "wrong",
    [
        *({"preset": "Fast"}, {"gamma": 5}, {"gamma": np.nan}, {"gamma": "1"}, {"temperature": 0}, {"levels": 1.5}),
        *({"sampling_steps": 1}, {"framing": "crop"}, {"wavelet": "none"}, {"size": 512.0}, {"prompt": None}),
    ],
)
def test_settings(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Settings(**wrong)


def test_an_engine_takes_them_all(engine, tmp_path):
    write_picture(tmp_path / "look.png", IMAGE.flip(1))
    expected = engine.transfer(IMAGE, IMAGE.flip(1), content_mask=ON[None, None].float())
    found = engine.transfer(Image.fromarray(LEVELS.numpy()), tmp_path / "look.png", content_mask=ON.numpy())
    torch.testing.assert_close(found, expected)
    for mistake in (
        lambda: engine.transfer(IMAGE, IMAGE, 0.5),
        lambda: Amounts(light="0"),
        lambda: InstantEngine.load(precision="half"),
        lambda: InstantEngine.load(device="gpu"),
    ):
        with pytest.raises(InputError):
            mistake()


@pytest.mark.parametrize("mode", ["YCbCr", "HSV"])
def test_a_pil_image_in_another_colour_model(mode):
    assert (as_image(Image.fromarray(LEVELS.numpy()).convert(mode), "picture") - IMAGE).abs().mean() < 0.01


def test_what_is_no_path_and_a_pil_image_cut_short_are_named(tmp_path):
    write_picture(file := tmp_path / "a.png", IMAGE)
    for call in (lambda: read_picture(Image.open(file)), lambda: write_picture(IMAGE, file)):
        with pytest.raises(InputError, match="path is needed"):
            call()
    file.write_bytes(file.read_bytes()[:-150])
    with pytest.raises(InputError, match="PIL image is damaged"):
        as_image(Image.open(file), "picture")
