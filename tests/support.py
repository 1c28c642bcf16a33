"""Pictures and measures that several test files use."""

import torch
from locations import ROOT

STAGE_TOLERANCE = 1e-4


def example(name):
    from dgpst import read_picture

    return read_picture(ROOT / f"pictures/dgpst_{name}").pixels


def exemplar_mask(name, image, *parts):
    """A mask of an example's parts, from the exemplars' label maps."""
    from dgpst.images import resample, size_of
    from dgpst.parts import from_labels, indices, read_labels

    labels = from_labels(read_labels(ROOT / f"tools/regions/exemplars/{name}.labels.png"))
    return resample(labels[:, indices(*parts)].sum(1, keepdim=True), size_of(image))


def relative_error(found, expected):
    """The oracle's measure: the difference's norm over that of the expected tensor less its channel means."""
    assert found.shape == expected.shape
    means = expected.mean((2, 3) if expected.ndim == 4 else 1, keepdim=True)
    return float((found - expected).norm() / (expected - means).norm())


def assert_stage(name, found, expected):
    error = relative_error(found, expected)
    print(f"stage {name}: {error:.1e}")
    assert error < STAGE_TOLERANCE


def psnr(found, expected):
    assert found.shape == expected.shape
    value = float(-10 * (found - expected).square().mean().log10())
    print(f"PSNR: {value:.1f} dB")
    return value


def mean_lab(image, mask):
    from dgpst.colour import to_lab

    return (to_lab(image[:, :3]) * mask).sum((0, 2, 3)) / mask.sum()


def cie76(first, second):
    from dgpst.colour import to_lab

    return (to_lab(first[:, :3]) - to_lab(second[:, :3])).norm(dim=1)


def seeded(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def bhwc(image):
    return image.movedim(1, -1)


def bchw(image):
    return image.movedim(-1, 1)


def tiny_parser(folder, says, labels=19):
    """A real SegFormer, too small to parse anything, that gives every pixel one label."""
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(
        hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8, num_labels=labels
    )
    network = SegformerForSemanticSegmentation(config)
    network.decode_head.classifier.bias.data[says] = 50
    network.save_pretrained(folder)
    return folder
