"""What holds of the core for any input. Each seed draws its own shapes and values."""

import random

import pytest
import torch

from dgpst.diffusion import ddim
from dgpst.diffusion.latent_init import initial_latent
from dgpst.diffusion.warp import CHUNK_ELEMENTS, Side, attend, warp
from dgpst.diffusion.wavelet import haar_hint, low_band
from dgpst.imaging.finish import finish
from dgpst.imaging.images import hide, resize
from dgpst.settings import wavelet_names

from support import TABLE, seeded


@pytest.fixture(params=range(12))
def draw(request):
    """A seeded `random.Random`, with `draw.tensor(*shape)` for values in [0, 1)."""
    numbers = random.Random(request.param)
    numbers.tensor = lambda *shape: seeded(*shape, seed=numbers.randrange(10**6))
    numbers.size = lambda most=40: (numbers.randint(2, most), numbers.randint(2, most))
    return numbers


def test_the_low_band_and_the_haar_bands_give_the_picture_back(draw):
    height, width = draw.size(20)
    image = draw.tensor(1, 3, 2, 2).repeat(1, 1, height, width) + low_band(
        draw.tensor(1, 3, 2 * height, 2 * width), "haar", 1
    )
    across, down = (torch.tensor([-1.0, 1.0]).repeat(length) for length in (width, height))
    bands = zip(haar_hint(image).split(3, dim=1), (across, down[:, None], across * down[:, None]), strict=True)
    torch.testing.assert_close(low_band(image, "haar", 1) + sum(band * signs for band, signs in bands) / 4, image)


def test_any_wavelet_returns_a_latent_joined_with_itself_and_keeps_a_constant(draw):
    latent, wavelet, levels = draw.tensor(2, 4, *draw.size()), draw.choice(wavelet_names()), draw.randint(1, 3)
    torch.testing.assert_close(
        initial_latent(latent, latent, wavelet=wavelet, levels=levels), latent, atol=1e-4, rtol=0
    )
    torch.testing.assert_close(low_band(latent * 0 + 1, wavelet, levels), latent * 0 + 1, atol=1e-4, rtol=0)


def test_a_warp_stays_in_the_references_range_in_any_chunks_and_batch(draw, monkeypatch):
    low, count, magnitude = draw.uniform(0, 0.7), draw.randint(2, 4), 10 ** draw.uniform(-3, 4)
    content = Side(draw.tensor(count, 3, *draw.size()), (magnitude * draw.tensor(count, 8, *draw.size(9))).half())
    reference = Side(low + 0.3 * draw.tensor(1, 3, *draw.size()), draw.tensor(1, 8, *draw.size(9)))
    whole = warp(content, reference).image
    assert low - 1e-5 <= whole.min() and whole.max() <= low + 0.3 + 1e-5
    monkeypatch.setattr("dgpst.diffusion.warp.CHUNK_ELEMENTS", draw.randint(1, 300))
    torch.testing.assert_close(warp(content.item(1), reference).image, whole[1:2], atol=1e-4, rtol=0)


def test_constant_features_stay_finite(draw):
    sides = [Side(draw.tensor(1, 3, 16, 16), torch.full((1, 8, 2, 2), draw.uniform(-6e4, 6e4)).half()) for _ in "ab"]
    assert warp(*sides).image.isfinite().all() and initial_latent(*(side.features for side in sides)).isfinite().all()


def test_a_batch_equals_its_solo_runs(draw):
    def denoise(x, sigma):
        return (x / (1 + sigma**2)).tanh()

    def method(content, warped):
        noisy = (ddim.invert(denoise, x, schedule, preset=preset) for x in (content, warped))
        return finish(content, ddim.sample(denoise, initial_latent(*noisy), schedule.down, preset=preset).sigmoid())

    schedule = ddim.Schedule.build(TABLE, draw.randint(2, 12), draw.randint(2, 40), draw.choice(["authors", "exact"]))
    size, preset = draw.size(), draw.choice(["faithful", "fast"])
    content, warped = draw.tensor(3, 3, *size), draw.tensor(3, 3, *size)
    torch.testing.assert_close(method(content[2:], warped[2:]), method(content, warped)[2:], atol=1e-4, rtol=0)


def test_hiding_twice_is_hiding_once_and_the_finish_keeps_alpha_and_all_outside_its_mask(draw):
    size = draw.size(60)
    image, mask = draw.tensor(1, 4, *size), (draw.tensor(1, 1, *size) > 0.5).float()
    assert torch.equal(hide(hide(image)), hide(image))
    result = finish(image, resize(draw.tensor(1, 3, 4, 4), size), mask=mask)
    assert torch.equal(result * (1 - mask), image * (1 - mask)) and torch.equal(result[:, 3], image[:, 3])


@pytest.mark.slow
def test_a_2048_px_warp_never_holds_the_whole_matrix():
    """With the 256x256 features of that size on one side; the whole matrix would be 32 chunks."""
    queries, keys = seeded(4096, 8), seeded(256 * 256, 8)
    with torch.profiler.profile(profile_memory=True) as profile:
        attend(queries, keys, keys[:, :3], 0.01, torch.ones(len(keys)))
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < largest <= 4 * CHUNK_ELEMENTS
