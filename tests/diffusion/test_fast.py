"""The fast preset on a denoiser with a known solution, and the CPU kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

from dgpst.diffusion import ddim, kernels
from dgpst.diffusion.latent_init import initial_latent
from dgpst.models import devices

from support import TABLE, needs_bf16, relative_error, seeded

SCHEDULE = ddim.Schedule.build(TABLE, 10, 30, "authors")
FREQUENCIES = torch.fft.fftfreq(32)
POWER = 1 / (0.002 + FREQUENCIES[:, None] ** 2 + FREQUENCIES**2)
POWER = 0.6 * POWER / POWER.mean()


def ideal(x, sigma):
    """Exact for data with a picture's spectrum and heavy tails: each frequency is a mix of two Gaussians."""
    spectrum, variances = torch.fft.fft2(x, norm="ortho"), torch.stack([0.2 * POWER, 1.8 * POWER])[:, None, None]
    noisy = variances + sigma**2
    shares = (-(spectrum.abs() ** 2) / noisy - noisy.log()).softmax(0)
    return torch.fft.ifft2(spectrum * (shares * variances / noisy).sum(0), norm="ortho").real


def field(seed):
    noise = torch.randn(2, 4, 32, 32, generator=torch.Generator().manual_seed(seed))
    return torch.fft.ifft2(torch.fft.fft2(noise) * POWER.sqrt()).real


@pytest.mark.parametrize("seed", range(3))
def test_fast_stays_near_faithful_and_beats_fewer_steps(seed):
    content, warped, calls = field(seed), field(seed + 10), []

    def guided(x, sigma):
        calls.append(sigma)
        return ideal(x - content / 2, sigma) + content / 2

    def method(preset, sigmas=SCHEDULE.down):
        start = initial_latent(*(ddim.invert(ideal, x, SCHEDULE, preset=preset) for x in (content, warped)))
        calls.clear()
        return ddim.sample(guided, start, sigmas, preset=preset)

    faithful = method("faithful")
    fewer = relative_error(method("faithful", SCHEDULE.down[:-2:2] + SCHEDULE.down[-2:]), faithful)
    fast = relative_error(method("fast"), faithful)
    print(f"fast: {fast:.4f}; every other step: {fewer:.4f}")
    assert len(calls) == ddim.FAST_CALLS and fast < 0.025 and fast < fewer / 2


@pytest.mark.parametrize("steps", [2, 13, 14, 30, 100])
def test_fast_reports_every_step_and_leaves_short_runs_alone(steps):
    sigmas, seen = [*ddim.Schedule.build(TABLE, 10, steps, "authors").down[:-1], 0.0], []
    x = field(0) * sigmas[0]
    fast, faithful = ddim.sample(ideal, x, sigmas, lambda n, _: seen.append(n), "fast"), ddim.sample(ideal, x, sigmas)
    assert seen == list(range(steps - 1)) and relative_error(fast, faithful) < 0.03
    assert torch.equal(fast, faithful) == (steps - 1 <= ddim.FAST_CALLS)


@needs_bf16
@pytest.mark.parametrize(("queries", "keys", "batch"), [(1500, 1500, 2), (300, 257, 1), (90, 77, 1)])
@pytest.mark.parametrize("training", [False, True])
def test_bf16_attention_is_pytorchs(queries, keys, batch, training):
    with torch.inference_mode(not training):
        q, k, v = (4 * seeded(*shape, 80, seed=n) - 2 for n, shape in enumerate([(2, queries), *[(batch, keys)] * 2]))
        found = kernels.attention(q.bfloat16(), k, v, 2)
    split = (t.expand(2, -1, -1).unflatten(2, (2, 40)).transpose(1, 2) for t in (q, k, v))
    assert relative_error(found.float(), F.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)) < 0.02


@needs_bf16
@pytest.mark.parametrize(("side", "stride", "padding"), [(3, 1, 1), (3, 2, 1), (3, 2, 0), (1, 1, 0), (1, 2, 0)])
def test_packed_convolution_is_pytorchs(side, stride, padding):
    x, weight, bias = seeded(2, 9, 13, 10) - 0.5, seeded(20, 9, side, side, seed=1) - 0.5, seeded(20, seed=2)
    geometry = (stride,) * 2, (padding,) * 2
    found = kernels.convolve(x, kernels.pack(weight, *geometry), bias, *geometry)
    assert relative_error(found.float(), F.conv2d(x, weight, bias, *geometry)) < 0.01


@needs_bf16
def test_without_pytorchs_private_operators_convolution_gives_the_same_and_says_so(monkeypatch, caplog):
    x, weight, geometry = seeded(1, 9, 13, 10) - 0.5, seeded(20, 9, 3, 3, seed=1) - 0.5, ((1, 1), (1, 1))
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.setattr(kernels, "_can_pack", kernels._can_pack.__wrapped__)
    found = kernels.convolve(x, kernels.pack(weight, *geometry), None, *geometry)
    assert relative_error(found.float(), F.conv2d(x, weight, None, *geometry)) < 0.01 and "run slower" in caplog.text


def test_a_pytorch_that_cannot_tell_of_bf16_gets_fp32_and_says_so(monkeypatch, caplog):
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    monkeypatch.setattr(devices, "_cpu_has_bf16", devices._cpu_has_bf16.__wrapped__)
    assert devices.compute_dtype(torch.device("cpu")) == torch.float32 and "fp32 is used" in caplog.text


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("geometry", [((1, 1), (1, 1)), ((2, 2), (1, 1)), ((2, 1), (0, 1))])
def test_a_convolution_of_few_pixels_is_the_same_as_a_matrix_product(monkeypatch, layout, geometry):
    x, weight, bias = seeded(2, 5, 4, 7), seeded(256, 5, 3, 3).contiguous(memory_format=layout), seeded(256)
    expected = torch.conv2d(x, weight, bias, *geometry)
    monkeypatch.setattr(torch, "conv2d", None)
    torch.testing.assert_close(kernels.convolve_fp32(x, weight, bias, *geometry), expected)


@pytest.mark.parametrize("side", [2, 12])
def test_weights_in_fp16_are_widened_a_block_at_a_time(monkeypatch, side):
    monkeypatch.setattr(kernels, "BLOCK_WEIGHTS", 16 * 45)
    x, weight, bias = seeded(2, 5, side, side), seeded(70, 5, 3, 3).half(), seeded(70).half()
    found = kernels.convolve_fp32(x, weight, bias, (1, 1), (1, 1))
    torch.testing.assert_close(found, F.conv2d(x, weight.float(), bias.float(), padding=1))


def test_threads_widen_their_weights_each_in_its_own_place():
    x, weights = seeded(8, 512), [seeded(512, 512, seed=seed).half() for seed in range(4)] * 50
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda weight: kernels.linear_fp32(x, weight, None), weights))
    torch.testing.assert_close(found, [F.linear(x, weight.float()) for weight in weights])
