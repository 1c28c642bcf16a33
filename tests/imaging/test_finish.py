"""The full-resolution finish."""

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter
from skimage.registration import phase_cross_correlation

from dgpst import Amounts, InputError
from dgpst.imaging import strips
from dgpst.imaging.finish import finish, overlay
from dgpst.imaging.images import resample, resize
from dgpst.settings import AUTHORS_FILTER

from support import cie76, psnr, seeded


def graded(image):
    across = torch.linspace(0, 1, image.shape[-1])
    return (image ** torch.tensor([0.7, 1.0, 1.4]).view(3, 1, 1) * (0.75 + 0.25 * across) + 0.03).clamp(0, 1)


@pytest.mark.slow
def test_it_beats_enlargement_after_the_real_vae(hopper):
    from diffusers import AutoencoderKL

    vae = AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    small = resize(graded(hopper), (304, 256))
    decoded = (vae.decode(vae.encode(small * 2 - 1).latent_dist.mode()).sample / 2 + 0.5).clamp(0, 1)
    assert psnr(finish(hopper, decoded), graded(hopper)) > psnr(resize(decoded, (600, 512)), graded(hopper)) + 6


def test_fine_detail_stays_in_place_at_an_odd_size(astronaut):
    pores = (seeded(1, 1, 1531, 2049) - 0.5) * 0.06
    original = resize(astronaut, (1531, 2049)) * 0.8 + 0.1 + pores
    result = finish(original, resize(graded(original), (256, 336)))
    assert result.shape == original.shape and psnr(result, graded(original)) > 38
    shift = phase_cross_correlation(result[0, 1].numpy(), original[0, 1].numpy(), upsample_factor=20)[0]
    assert np.abs(shift).max() < 0.1
    fine = [(x - resample(resample(x, (765, 1024)), (1531, 2049)))[0, 1].flatten() for x in (result, original)]
    assert torch.corrcoef(torch.stack(fine))[0, 1] > 0.98


def test_without_detail_it_is_the_authors_guided_filter(astronaut):
    guide, source = (
        astronaut[..., :200, 130:330],
        graded(astronaut)[..., :200, 130:330] * 0.9 + 0.1 * seeded(1, 3, 200, 200),
    )
    i, p = (x[0].movedim(0, -1).double().numpy() for x in (guide, source))

    def mean(x):
        return uniform_filter(x, (17, 17) + (1,) * (x.ndim - 2))

    def covariance(x, y):
        return mean(x[..., None] * y[..., None, :]) - mean(x)[..., None] * mean(y)[..., None, :]

    slopes = np.linalg.solve(covariance(i, i) + 0.02**2 * np.eye(3), covariance(i, p))
    expected = np.einsum("hwi,hwio->hwo", i, mean(slopes)) + mean(mean(p) - np.einsum("hwi,hwio->hwo", mean(i), slopes))
    found = finish(guide, source, fit=AUTHORS_FILTER)[0].movedim(0, -1)
    np.testing.assert_allclose(found[16:-16, 16:-16], expected[16:-16, 16:-16].clip(0, 1), atol=1e-3)


def test_strips_change_nothing(astronaut, monkeypatch):
    styled = resize(graded(astronaut), (90, 90))
    whole = finish(astronaut, styled)
    monkeypatch.setattr(strips, "STRIP_PIXELS", 1500)
    torch.testing.assert_close(finish(astronaut, styled), whole)


def test_a_soft_edge_gets_its_share_and_no_fringe():
    """Dark hair on white turns blond: each edge pixel should be the same mix of the new hair and the white."""
    alpha = ((torch.arange(400) - 190) / 20).clamp(0, 1).expand(1, 1, 400, 400)
    white, dark, blond = (torch.tensor(rgb).view(1, 3, 1, 1) for rgb in ([0.95] * 3, [0.1] * 3, [0.8, 0.65, 0.35]))
    original, wanted = white.lerp(dark, alpha), white.lerp(blond, alpha)
    result = finish(original, resample((white * 0.2).lerp(blond, alpha.ceil()), (100, 100)), mask=alpha)
    assert torch.equal(result[..., :190], original[..., :190])
    assert cie76(result, wanted).max() < 5


def test_nothing_and_mistakes(astronaut):
    assert torch.equal(finish(astronaut, graded(astronaut), Amounts(strength=0)), astronaut)
    with pytest.raises(InputError, match="same frame"):
        finish(astronaut, astronaut[..., :300])


def test_an_overlay_keeps_the_styled_pixels_inside_the_mask_and_the_originals_alpha():
    original, styled, left = seeded(1, 4, 32, 48), seeded(2, 3, 32, 48, seed=1), torch.zeros(1, 1, 32, 48)
    left[..., :24] = 1
    result = overlay(original, styled, mask=left)
    assert torch.equal(result[:, :3, :, :24], styled[..., :24]) and torch.equal(result[1:, 3], original[:, 3])
    assert torch.equal(result[1:, :, :, 24:], original[..., 24:])
    assert overlay(original[:, :3], styled[..., ::2, ::2]).equal(styled[..., ::2, ::2])
    assert cie76(overlay(original, styled[:1], Amounts(strength=0)), original).max() < 0.01
