"""The paper's equations, against the oracle and against independent libraries."""

import numpy as np
import pytest
import pywt
import torch
from PIL import Image
from safetensors.torch import load_file

from dgpst import InputError
from dgpst.diffusion import ddim
from dgpst.diffusion.latent_init import initial_latent
from dgpst.diffusion.warp import Side, warp
from dgpst.diffusion.wavelet import haar_hint, low_band
from dgpst.imaging.images import clip_pixels, to_working_size
from dgpst.regions.labels import from_labels

from support import BETAS, TABLE, seeded, spread
from support.oracle import LARGE, sketches_of


def test_oracle_hint(oracle):
    oracle.check("hint", haar_hint(oracle["content"]))


def test_oracle_initial_latent(oracle):
    oracle.check("initial_latent", initial_latent(oracle["content_inverted"], oracle["warped_inverted"]))


@pytest.mark.parametrize("size", [3e-5, 3e-4, 0.02])
def test_a_sketch_tells_the_size_of_an_error_whether_spread_or_in_one_channel(oracle, size):
    hint = haar_hint(oracle["content"])
    for error in (seeded(*hint.shape) - 0.5, hint * (torch.arange(9) == 4).view(9, 1, 1)):
        wrong = hint + error * (size * spread(hint) / error.norm())
        assert oracle.error("hint", wrong) == pytest.approx(size, rel=0.1)


@pytest.mark.skipif(not LARGE.exists(), reason="the sketches are not compared with their source: set DGPST_ORACLE")
def test_the_sketches_are_those_of_the_full_oracle(oracle):
    torch.testing.assert_close(sketches_of(load_file(LARGE)), oracle.sketches)


def test_oracle_timesteps(oracle):
    assert ddim.timesteps(10)[1:] == sorted(oracle["inversion_timesteps"].tolist())
    assert ddim.timesteps(30)[1:] == sorted(oracle["sampling_timesteps"].tolist())


def test_clip_sees_the_authors_crop(oracle):
    # The authors' code truncates the picture to 8 bits first. Pillow then rounds by a quarter of a level, 0.004 here.
    truncated, theirs = (
        (((oracle["reference"] - 0.5) / 0.5 / 2 + 0.5) * 255).floor() / 255,
        oracle.clip_pixels("reference"),
    )
    oracle.check("reference_clip_pixels", theirs)
    assert (clip_pixels(truncated, 224, "centre_crop") - theirs).abs().mean() < 0.007


@pytest.mark.parametrize(
    ("size", "short", "scaled", "final"),
    [
        ((600, 512), 256, (256, 300), (256, 304)),
        ((333, 500), 512, (769, 512), (768, 512)),
        ((201, 150), 0, (150, 201), (144, 208)),
    ],
)
def test_the_working_size_is_pillows(hopper, size, short, scaled, final):
    picture = Image.fromarray((hopper[0].movedim(0, -1) * 255).round().byte().numpy()).resize(size[::-1])
    expected = picture.resize(scaled, Image.Resampling.BICUBIC).resize(final, Image.Resampling.BICUBIC)
    found = to_working_size(torch.from_numpy(np.array(picture)).movedim(-1, 0)[None] / 255, short)
    assert np.abs(found[0].movedim(0, -1).numpy() * 255 - np.array(expected)).mean() < 0.5


@pytest.mark.parametrize("wavelet", ["haar", "db2", "sym4", "bior2.2"])
@pytest.mark.parametrize(("shape", "levels"), [((16, 22), 1), ((45, 33), 1), ((64, 57), 3)])
def test_the_low_band_is_pywavelets(wavelet, shape, levels):
    x = seeded(2, 4, *shape)
    low, *details = pywt.wavedec2(x.numpy(), wavelet, level=levels)
    expected = pywt.waverec2([low, *(tuple(band * 0 for band in bands) for bands in details)], wavelet)
    np.testing.assert_allclose(low_band(x, wavelet, levels), expected[..., : shape[0], : shape[1]], atol=1e-5)


def test_gamma_and_the_ablations():
    content, warped = seeded(1, 4, 9, 12), seeded(1, 4, 9, 12, seed=1) * 3 + 1
    assert torch.equal(initial_latent(content, warped, gamma=0), content)
    assert torch.equal(initial_latent(content, warped, method="content"), content)
    assert torch.equal(initial_latent(content, warped, method="reference"), warped)
    torch.testing.assert_close(
        initial_latent(content, warped, 0.25), 0.75 * content + 0.25 * initial_latent(content, warped)
    )
    adain = initial_latent(content, warped, method="adain")
    torch.testing.assert_close(torch.std_mean(adain, (2, 3)), torch.std_mean(warped, (2, 3)), atol=1e-3, rtol=0)
    assert initial_latent(content * 0, warped * 0).isfinite().all()
    with pytest.raises(InputError, match="the same VAE"):
        initial_latent(content, warped[:, :3])


@pytest.mark.parametrize("size", [(64, 96), (96, 64), (20, 27)])
def test_an_unwarped_reference_of_another_size_stays_the_same_kind_of_noise(size):
    noise = torch.randn(1, 4, *size, generator=torch.Generator().manual_seed(0))
    fitted = initial_latent(torch.zeros(1, 4, 64, 80), noise, method="reference")
    assert fitted.shape == (1, 4, 64, 80) and fitted.std() == pytest.approx(1, abs=0.05)
    for axis in (2, 3):
        assert (fitted * fitted.roll(1, axis)).mean().abs() < 0.1


def denoise(x, sigma):
    """The exact denoiser for data that is -1 or 1, each blurred by 0.5."""
    variance = sigma**2 + 0.25
    return (0.25 * x + sigma**2 * (x / variance).tanh()) / variance


def test_sampling_is_diffusers_ddim():
    from diffusers import DDIMScheduler

    scheduler = DDIMScheduler(trained_betas=BETAS.numpy(), clip_sample=False, set_alpha_to_one=False, steps_offset=1)
    scheduler.set_timesteps(20)
    sigmas = ddim.Schedule.build(TABLE, 10, 20, "authors").down
    z = start = seeded(1, 4, 8, 8) * 4 - 2
    for timestep in scheduler.timesteps[1:]:
        sigma = float(TABLE[timestep])
        x = z * ddim.scale(sigma)
        z = scheduler.step((x - denoise(x, sigma)) / sigma, timestep, z).prev_sample
    ours = ddim.sample(denoise, start * ddim.scale(sigmas[0]), sigmas) / ddim.scale(sigmas[-1])
    torch.testing.assert_close(ours, z, atol=1e-4, rtol=0)


@pytest.mark.parametrize("steps", [10, 30])
def test_the_exact_handover_round_trips_whatever_else_is_in_the_batch(steps):
    clean, schedule = seeded(2, 4, 8, 8) * 4 - 2, ddim.Schedule.build(TABLE, 10, steps, "exact")
    noisy = ddim.invert(denoise, clean, schedule)
    assert (ddim.sample(denoise, noisy, schedule.down) - clean).square().mean().sqrt() < 0.005
    assert torch.equal(ddim.invert(denoise, clean[1:], schedule), noisy[1:])


class TestWarp:
    """The content's left and right halves match the reference's top (red) and bottom (blue)."""

    @pytest.fixture
    def sides(self):
        half = (torch.arange(32) >= 16).long()
        codes = seeded(2, 16)
        ours, theirs = (
            codes[half[::8].expand(4, 4)].movedim(-1, 0)[None],
            codes[half[::8, None].expand(4, 4)].movedim(-1, 0)[None],
        )
        colours = torch.tensor([[1.0, 0, 0], [0, 0, 1]])[half[:, None].expand(32, 32)].movedim(-1, 0)[None]
        return {"image": torch.full((1, 3, 32, 32), 0.25), "features": ours}, {"image": colours, "features": theirs}

    @staticmethod
    def ends(result):
        return result.image[0, :, 16, 0].round(decimals=2).tolist(), result.image[0, :, 16, -1].round(
            decimals=2
        ).tolist()

    def test_each_place_takes_its_match(self, sides):
        result = warp(Side(**sides[0]), Side(**sides[1]))
        assert self.ends(result) == ([1, 0, 0], [0, 0, 1]) and result.confidence.min() > 0.99

    def test_masks_of_any_size_say_what_changes_and_what_lends(self, sides):
        left, bottom = (
            (torch.arange(50) < 25).float().expand(1, 1, 7, 50),
            (torch.arange(64) >= 32).float().expand(1, 1, 9, 64).mT,
        )
        result = warp(Side(**sides[0], mask=left), Side(**sides[1], mask=bottom))
        assert self.ends(result) == ([0, 0, 1], [0.25] * 3)
        with pytest.raises(InputError, match="reference mask is empty"):
            warp(Side(**sides[0]), Side(**sides[1], mask=bottom * 0))

    def test_a_part_matches_its_like_and_one_without_keeps_its_colour(self, sides):
        second = (torch.arange(32) >= 16).expand(1, 1, 32, 32)
        ours, theirs = from_labels(torch.where(second, 14, 13)), from_labels(torch.where(second.mT, 13, 1))
        result = warp(Side(**sides[0], regions=ours), Side(**sides[1], regions=theirs))
        assert self.ends(result) == ([0, 0, 1], [0.25] * 3) and result.confidence[..., -1].max() == 0

    def test_hidden_pixels_lend_no_colour(self, sides):
        cut_out = torch.cat([sides[1]["image"], sides[1]["image"][:, :1]], dim=1)
        assert self.ends(warp(Side(**sides[0]), Side(cut_out, sides[1]["features"]))) == ([1, 0, 0], [0.25] * 3)
