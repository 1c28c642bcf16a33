"""The diffusion engine's own behaviour, on the narrow stand-ins."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from dgpst import Amounts, DiffusionEngine, InputError, Settings

FEW_STEPS = Settings(size=64, inversion_steps=2, sampling_steps=3)


def test_transfer_keeps_size_alpha_and_all_outside_the_mask(narrow_engine, astronaut, hopper):
    content = torch.cat([astronaut[..., :301, :203], torch.linspace(0, 1, 203).expand(1, 1, 301, 203)], dim=1)
    mask = torch.zeros(1, 1, 301, 203)
    mask[..., :150, :] = 1
    result = narrow_engine.transfer(content, hopper, settings=FEW_STEPS, content_mask=mask)
    assert torch.equal(result[:, 3], content[:, 3])
    assert torch.equal(result[..., 150:, :], content[..., 150:, :])
    assert (result - content)[..., :150, :].abs().mean() > 0.02
    assert torch.equal(narrow_engine.transfer(content, hopper, Amounts(strength=0), settings=FEW_STEPS), content)


def test_batch_items_equal_their_solo_runs(narrow_engine, astronaut, hopper):
    references = torch.cat([hopper, hopper.flip(1)])
    both = narrow_engine.generate(astronaut, references, FEW_STEPS)
    assert torch.equal(both[1:], narrow_engine.generate(astronaut, references[1:], FEW_STEPS))
    assert not torch.equal(both[:1], both[1:])
    with pytest.raises(InputError, match="3 for content, 2 for reference"):
        narrow_engine.generate(astronaut.expand(3, -1, -1, -1), references, FEW_STEPS)


def test_the_whole_framing_shows_clip_the_ends_of_a_wide_picture(narrow_engine, astronaut):
    wide = astronaut[..., :128, :]
    changed = wide.clone()
    changed[..., :100] = 0
    for framing, sees_it in (("whole", True), ("centre_crop", False)):
        first, second = (narrow_engine.networks.picture_hidden(x, framing) for x in (wide, changed))
        assert torch.equal(first, second) != sees_it


def test_progress_counts_up_to_its_total(narrow_engine, astronaut, hopper):
    steps = []
    narrow_engine.generate(astronaut, hopper, FEW_STEPS, progress=lambda *step: steps.append(step))
    assert steps == [(done, len(steps)) for done in range(1, len(steps) + 1)]


def test_threads_that_share_an_engine_each_get_their_own_result(narrow_engine, astronaut, hopper):
    def run(engine, reference):
        return engine.generate(astronaut, reference, replace(FEW_STEPS, sampling_steps=2))

    references, shared = [hopper, hopper.flip(1), hopper.flip(2)], DiffusionEngine(narrow_engine.networks)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(run, [shared] * 3, references))
    torch.testing.assert_close(found, [run(narrow_engine, reference) for reference in references], atol=1e-3, rtol=0)


def test_the_unwarped_style_sees_nothing_outside_the_reference_mask(narrow_engine, astronaut, hopper):
    settings, top = replace(FEW_STEPS, size=0, unwarped_style=True, latent_method="content"), torch.zeros(64, 64)
    content, reference, top[:32] = astronaut[..., :64, :64], hopper[..., :64, :64], 1
    first, second = (
        narrow_engine.generate(content, reference * top + below * (1 - top), settings, reference_mask=top)
        for below in (0, 1)
    )
    assert torch.equal(first, second)
