"""The four quality figures, on pictures in Lab (height, width, 3) with CelebAMask-HQ label maps."""

import numpy as np
from scipy.ndimage import gaussian_filter
from torch import Tensor

from ..imaging.colour import to_lab
from ..regions.parts import PARTS

SCORED_PARTS = {
    name: PARTS[name].labels[:1] if name == "neck" else PARTS[name].labels
    for name in ("background", "skin", "eyes", "brows", "lips", "hair", "neck", "clothes")
}
LEAST_AREA = 300 / 512**2
"""Of its picture, for a region to count."""


def lab(image: Tensor) -> np.ndarray:
    """As the picture would be after saving with 8 bits."""
    return to_lab((image.cpu().clamp(0, 1) * 255).round() / 255)[0].movedim(0, -1).double().numpy()


def region_error(
    result: np.ndarray, labels: np.ndarray, reference: np.ndarray, reference_labels: np.ndarray
) -> float | None:
    """CIE76 between the mean colours of a region in the result and the reference, over the regions both have."""
    masks = [(np.isin(labels, numbers), np.isin(reference_labels, numbers)) for numbers in SCORED_PARTS.values()]
    shared = [(here, there) for here, there in masks if min(here.mean(), there.mean()) >= LEAST_AREA]
    if not shared:
        return None
    return float(np.mean([np.linalg.norm(result[here].mean(0) - reference[there].mean(0)) for here, there in shared]))


def structure(result: np.ndarray, content: np.ndarray) -> float:
    """The mean local correlation of lightness; 1 is untouched."""

    def covariance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return gaussian_filter(x * y, 1.5) - gaussian_filter(x, 1.5) * gaussian_filter(y, 1.5)

    ours, theirs = result[..., 0], content[..., 0]
    spread = np.sqrt((covariance(ours, ours) * covariance(theirs, theirs)).clip(0))
    return float(((covariance(ours, theirs) + 0.5) / (spread + 0.5)).mean())


def halo(result: np.ndarray, content: np.ndarray) -> float:
    """How fast the change varies in the content's flatter half, at the 99th percentile."""

    def slope(x: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square(np.gradient(gaussian_filter(x, (1, 1, 0)), axis=(0, 1))).sum((0, 3)))

    edges = slope(content)
    return float(np.percentile(slope(result - content)[edges <= np.median(edges)], 99))


def colourise_error(result: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm((result - truth)[..., 1:], axis=-1).mean())
