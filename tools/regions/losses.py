"""How wrong the head is on a batch of variations. Nothing here reads a value back, so a GPU never waits."""

import torch
import torch.nn.functional as F
from canvas import CELLS, SIDE
from pool import MOST_HEADS, Batch
from sources import LABELS, among
from torch import Tensor

from dgpst.imaging.images import resample
from dgpst.models.devices import best_device, wide_range_dtype
from dgpst.models.vit import PATCH
from dgpst.regions.head import (
    FACE_PIXELS,
    FACE_WINDOW,
    LOGITS,
    PIXELS_PER_CELL,
    VOTES,
    FaceReading,
    RegionHead,
    log_shares,
)
from dgpst.regions.parts import CHANNELS, FINER, indices

DEVICE = best_device()
DTYPE = wide_range_dtype(DEVICE)
SAMPLED = 72
"""The losses look at this many by this many scattered points of each picture."""
DROPPED = 0.3
"""A few hundred sitters are few: dropping and shifting features keeps the head from leaning on any of them."""
LEAST_FACE = 40
COVERING = torch.tensor([*range(len(CHANNELS)), *indices(*(part.within for part in FINER.values())), -1, -1]).to(DEVICE)
"""The channel of each label."""
HIDES = among(torch.arange(len(LABELS)), "hair", "hat", "hands", "arms", "clothes", "unknown").to(DEVICE)


def batch_loss(head: RegionHead, batch: Batch) -> Tensor:
    with DEVICE:
        features = batch.features.to(DTYPE).mul_(F.dropout(batch.step, DROPPED).to(DTYPE))
        features = features.add_(0.4 * torch.randn_like(batch.step).to(DTYPE))
        images = batch.images.float()
        small = _recoloured(resample(images, (CELLS * PIXELS_PER_CELL, CELLS * PIXELS_PER_CELL)))
        points = _scattered(len(images))
        labels = _labels_at(batch.labels, (points + 1) * SIDE / 2)
        with _halved():
            cells = head.cells(features.permute(0, 3, 1, 2))
            logits, _ = head.whole(small, cells)
        loss = _faces_loss(head, batch, images, cells) + 1.5 * _parts_loss(_at(logits, points), labels)
        loss = loss + 0.4 * _parts_loss(_at(cells[:, :LOGITS], points[:, ::2, ::2]), labels[:, ::2, ::2])
        return loss + 0.7 * _votes_loss(cells[:, LOGITS : LOGITS + VOTES], batch.heads / PATCH)


def _faces_loss(head: RegionHead, batch: Batch, images: Tensor, cells: Tensor) -> Tensor:
    heads, count = batch.heads.flatten(0, 1), len(images)
    usable = (heads[:, 2] > LEAST_FACE) & ((heads[:, :2] > 0) & (heads[:, :2] < SIDE)).all(1)
    shuffled = (torch.rand(len(heads)) + usable).argsort(descending=True)
    chosen = shuffled[torch.arange(count) % usable.sum().clamp(min=1)]
    pictures, marks, side = chosen // MOST_HEADS, batch.points.flatten(0, 1)[chosen], heads[chosen, 2:].clamp(min=1)
    centres = (heads[chosen, :2].flip(1) + side * 0.05 * torch.randn(count, 2))[:, None]
    reach = (side * (0.09 * torch.randn(count, 1)).exp() * FACE_WINDOW / 2)[:, None]
    pixels = _recoloured(_windows(images[pictures], centres, reach, FACE_PIXELS))
    told = _windows(cells[pictures], centres, reach, FACE_PIXELS // PIXELS_PER_CELL)
    with _halved():
        read = head.face(pixels, told.contiguous(memory_format=torch.channels_last))
    points, labels = _scattered(count), batch.labels[pictures]
    loss = _parts_loss(_at(read.logits, points), _labels_at(labels, centres[:, None] + points * reach[:, None]))
    shown = (marks[..., 2] > 0) & ~HIDES[_labels_at(labels, marks[:, None, :, :2].nan_to_num())[:, 0]]
    return loss + _landmarks_loss(read, ((marks[..., :2] - centres) / reach).flip(2), shown.float())


def _windows(values: Tensor, centres: Tensor, reach: Tensor, pixels: int) -> Tensor:
    """Squares around these x and y of the canvas. As in `Face.window`, one that shrinks is read twice as finely."""
    fine, shrinks = torch.arange(2 * pixels), 2 * reach * values.shape[-1] / SIDE > 1.25 * pixels
    steps = torch.where(shrinks, fine + 0.5, fine // 2 * 2 + 1) / pixels - 1
    across, down = ((centres.mT + steps * reach) / SIDE * 2 - 1).unbind(1)
    return F.avg_pool2d(_at(values, torch.stack(torch.broadcast_tensors(across[:, None], down[..., None]), dim=-1)), 2)


def _parts_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross entropy, and the overlap of each part, in which the small ones count as much as the large."""
    parts, finer = log_shares(logits)
    channel = COVERING[labels]
    known, unsure = channel >= 0, labels == LABELS["unsure"]
    truth, shares = (channel[:, None] == torch.arange(len(CHANNELS)).view(-1, 1, 1)), parts.exp() * known[:, None]
    loss = -(parts * truth).sum() / known.sum() - (parts[:, 1:].logsumexp(1) * unsure).mean()
    both, area = (shares * truth).sum((0, 2, 3)), truth.sum((0, 2, 3))
    loss = loss + ((1 - both / (shares.sum((0, 2, 3)) + area - both + 1)) * area / (area + 50)).mean()
    covered = channel[:, None] == COVERING[len(CHANNELS) : LOGITS].view(-1, 1, 1)
    wanted = labels[:, None] == torch.arange(len(CHANNELS), LOGITS).view(-1, 1, 1)
    errors = F.binary_cross_entropy(finer.exp().clamp(1e-5, 1 - 1e-5), wanted.float(), reduction="none")
    return loss + 0.25 * ((errors * covered).sum((0, 2, 3)) / (covered.sum((0, 2, 3)) + 100)).mean()


def _votes_loss(votes: Tensor, heads: Tensor) -> Tensor:
    """The heads are in cells."""
    steps, sides = torch.arange(CELLS) + 0.5, heads[..., 2].clamp(min=1e-3)
    offsets = (heads[:, :, None, :2] - torch.cartesian_prod(steps, steps)) / sides[..., None, None]
    distance, nearest = offsets.norm(dim=3).min(1)
    side = sides.gather(1, nearest)
    wanted = torch.cat([offsets.take_along_dim(nearest[:, None, :, None], 1)[:, 0], side.log()[..., None]], dim=2)
    weights = (distance < 0.7 + 0.5 / side) / side
    errors = F.smooth_l1_loss(votes.flatten(2).mT.float(), wanted, reduction="none", beta=0.05).sum(2)
    return ((errors * weights).sum(1) / weights.sum(1).clamp(min=1)).mean()


def _landmarks_loss(read: FaceReading, wanted: Tensor, shown: Tensor) -> Tensor:
    """`wanted` is NaN for a face without a mesh. The confidence learns where points are both shown and well placed."""
    known, wanted = wanted[..., 0].isfinite(), wanted.nan_to_num()
    weights = known * (wanted.abs().amax(2) < 1) * (0.25 + 0.75 * shown)
    error = (read.places - wanted).square().sum(2).add(1e-5).sqrt()
    side = FACE_PIXELS // PIXELS_PER_CELL
    steps = (torch.arange(side) * 2 + 1) / side - 1
    near = (-torch.cdist(wanted, torch.cartesian_prod(steps, steps)[None]).square() * side**2 / 4).softmax(2)
    misses = 12 * error - 0.1 * (near * read.heat.log_softmax(2)).sum(2)
    right = shown * torch.exp(-((error.detach() / 0.09) ** 2))
    doubt = F.binary_cross_entropy_with_logits(read.confidence, right, reduction="none")
    return (misses * weights + 0.3 * doubt * known).sum() / known.sum().clamp(min=1)


def _recoloured(images: Tensor) -> Tensor:
    """From 0 to 255. DINOv2 saw other colours than these, so the borders cannot be learnt by heart."""
    count = len(images)
    mixes = torch.eye(3).lerp(torch.full((3, 3), 1 / 3), torch.randn(count, 1, 1) * 0.25)
    mixes = mixes * (torch.randn(count, 1, 1) * 0.15 + torch.randn(count, 1, 3) * 0.04).exp() / 255
    return (images.flatten(2).mT @ mixes).clamp_(0, 1).unflatten(1, images.shape[2:]).permute(0, 3, 1, 2)


def _scattered(count: int) -> Tensor:
    steps = torch.arange(SAMPLED)
    cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)
    return (cells + torch.rand(count, SAMPLED, SAMPLED, 2)) / SAMPLED * 2 - 1


def _at(values: Tensor, points: Tensor) -> Tensor:
    return F.grid_sample(values.float(), points, "bilinear", "border", align_corners=False)


def _labels_at(labels: Tensor, places: Tensor) -> Tensor:
    """At these x and y on each canvas."""
    columns, rows = places.long().clamp(0, SIDE - 1).unbind(-1)
    found = labels[torch.arange(len(labels)).view(-1, 1, 1), rows, columns].long()
    return found.masked_fill(((places < 0) | (places >= SIDE)).any(-1), LABELS["unknown"])


def _halved() -> torch.autocast:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=torch.bfloat16 == DTYPE)
