"""The fast preset on a denoiser with a known solution, the CPU kernels, and what can be checked of the GPU path."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from support import TABLE, relative_error, seeded
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dgpst import DiffusionEngine, Settings
from dgpst.diffusion import ddim, kernels
from dgpst.diffusion.latent_init import initial_latent
from dgpst.models.devices import has_bf16
from dgpst.standalone.offloading import leave_in_file, leave_off_card
from dgpst.standalone.replay import Replays

SCHEDULE = ddim.Schedule.build(TABLE, 10, 30, "authors")
FREQUENCIES = torch.fft.fftfreq(32)
POWER = 1 / (0.002 + FREQUENCIES[:, None] ** 2 + FREQUENCIES**2)
POWER = 0.6 * POWER / POWER.mean()
needs_bf16 = pytest.mark.skipif(not has_bf16(torch.device("cpu")), reason="this CPU has no bf16")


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


class Tape(TorchDispatchMode):
    """Records as a CUDA graph does: the kernels and their memory, and none of the Python around them."""

    def __init__(self):
        super().__init__()
        self.kernels = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        assert not any(name in str(func) for name in ("item", "scalar_dense", "is_nonzero", "lift_fresh")), func
        self.kernels.append((func, args, kwargs or {}, result := func(*args, **kwargs or {})))
        return result

    def replay(self):
        for func, args, kwargs, result in self.kernels:
            for old, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class TapedReplays(Replays):
    recordings = 0

    def _record(self, work):
        self.recordings += 1
        with Tape() as tape:
            return tape.replay, work()


def test_a_replayed_pass_follows_new_pictures_and_strengths(tiny_engine, astronaut, hopper, tanguy):
    replays = TapedReplays()
    replayed = DiffusionEngine(replace(tiny_engine.networks, call=replays))
    for reference, strength, recordings in ((hopper, 1.0, 2), (tanguy, 1.0, 2), (hopper, 0.5, 3)):
        settings = Settings(size=64, inversion_steps=3, sampling_steps=4, style_strength=strength)
        found = replayed.generate(astronaut, reference, settings)
        torch.testing.assert_close(found, tiny_engine.generate(astronaut, reference, settings))
        assert replays.recordings == recordings


def test_an_encoder_left_in_its_file_holds_nothing_and_gives_the_same(tiny):
    from transformers import CLIPVisionModel

    encoder, pixels = CLIPVisionModel.from_pretrained(tiny / "encoder", dtype=torch.bfloat16), seeded(1, 3, 28, 28)
    expected = encoder(pixels).last_hidden_state
    leave_in_file(encoder, tiny / "encoder/model.safetensors", "")
    for _ in range(2):
        assert torch.equal(encoder(pixels).last_hidden_state, expected)
        assert all(weight.is_meta for weight in encoder.parameters())


def test_an_encoder_left_off_the_card_computes_there_from_pinned_memory(tiny, monkeypatch):
    from transformers import CLIPVisionModel

    encoder, pinned = CLIPVisionModel.from_pretrained(tiny / "encoder"), []
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(tensor) or tensor.clone())
    expected = encoder(seeded(1, 3, 28, 28)).last_hidden_state
    leave_off_card(encoder, torch.device("cpu"))
    assert torch.equal(encoder(seeded(1, 3, 28, 28)).last_hidden_state, expected)
    assert all(weight.is_meta for weight in encoder.parameters()) and len(pinned) == len(encoder.state_dict())
