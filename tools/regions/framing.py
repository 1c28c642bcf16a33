"""Puts a labelled picture on the canvas: moved, turned, mirrored, and with its face reshaped."""

import math
from random import Random

import mesh as face_mesh
import numpy as np
import torch
import torch.nn.functional as F
from canvas import SIDE, Canvas, Head, X, Y, blur, clouds, colour
from numpy.typing import NDArray
from PIL import Image
from sources import LABELS, Sitter, Source, among, pixels
from torch import Tensor

from dgpst.imaging.colour import to_lab
from dgpst.imaging.images import resample
from dgpst.regions.landmarks import MIRRORED, POINTS


def sampled(values: Tensor, u: Tensor, v: Tensor, size: tuple[int, int], mode: str, padding: str) -> Tensor:
    grid = torch.stack([u / size[1], v / size[0]], dim=-1)[None] * 2 - 1
    return F.grid_sample(values, grid, mode, padding, align_corners=False)


def turned(source: Source, u: Tensor, v: Tensor, yaw: float, pitch: float) -> tuple[Tensor, Tensor]:
    """Where to look so that the head seems turned. What stands out hides what it moves over."""
    relief = resample(source.relief[None, None], source.size)
    v = v - pitch * sampled(relief, u, v, source.size, "bilinear", "zeros")[0, 0]
    sign, columns = math.copysign(1, yaw), (torch.arange(source.size[1]) + 0.5).expand(source.size)
    ordered = (lambda x: x) if yaw > 0 else (lambda x: x.flip(1))
    start = ordered(columns * sign).contiguous()
    lands = (start + ordered(relief[0, 0]) * abs(yaw)).cummax(1).values
    after = torch.searchsorted(lands, start).clamp(1, source.size[1] - 1)
    low, high = lands.gather(1, after - 1), lands.gather(1, after)
    comes_from = start.gather(1, after - 1) + ((start - low) / (high - low).clamp(min=1e-3)).clamp(0, 1)
    return u + sampled(ordered(comes_from - start)[None, None] * sign, u, v, source.size, "bilinear", "zeros")[0, 0], v


def reshaped(mesh: NDArray, u: Tensor, v: Tensor, rng: Random, drawn: bool) -> tuple[Tensor, Tensor, bool, Tensor]:
    """Other eyes, brows and lips. The last two say whether the mouth was closed, and where it was opened."""
    span = face_mesh.span(mesh)

    def swell(centre: NDArray, reach: tuple[float, float], by: tuple[float, float]) -> None:
        nonlocal u, v
        across, down = u - float(centre[0]), v - float(centre[1])
        near = torch.exp(-((across / span / reach[0]) ** 2) - (down / span / reach[1]) ** 2)
        u, v = u - by[0] * across * near, v - by[1] * down * near

    size, opening = (
        (rng.uniform(0.1, 0.55), rng.uniform(0, 0.5)) if drawn else (rng.gauss(0.03, 0.06), rng.uniform(-0.3, 0.4))
    )
    thickness, lift = rng.uniform(-0.4, 0.35), rng.gauss(0, 0.025) * span
    for eye, brow in zip(face_mesh.EYES, face_mesh.BROWS, strict=True):
        swell(mesh[eye].mean(0), (0.3, 0.25), (size, size))
        swell(mesh[eye].mean(0), (0.22, 0.12), (0, opening))
        swell(mesh[brow].mean(0) + np.array([0, lift, 0]), (0.3, 0.09), (0, thickness))
    if drawn:
        swell(mesh[face_mesh.NOSE], (0.3, 0.25), (-rng.random(), -rng.random() / 2))
    middle = mesh[face_mesh.MOUTH].mean(0)
    upper, lower = mesh[face_mesh.MOUTH[:11]], mesh[[face_mesh.MOUTH[0], *face_mesh.MOUTH[:9:-1]]]
    smiling = lower[5, 1] - upper[5, 1] > 0.04 * span
    fate = rng.random() if smiling and all((np.diff(line[:, 0]) > 0).all() for line in (upper, lower)) else 1
    closed = fate < 0.55
    swell(middle, (0.55, 0.3), (rng.uniform(-0.5, 0.05) if smiling else rng.gauss(0, 0.1), 0))
    swell(middle, (0.4, 0.2), (0, rng.uniform(-0.1, 0.5 if closed else 0.35)))
    if smiling:
        # The corners of the mouth come down.
        across, down = (u - float(middle[0])) / span, (v - float(middle[1])) / span
        v = v - rng.uniform(0, 0.55) * span * across**2 * torch.exp(-((across / 0.45) ** 4) - (down / 0.25) ** 2)
    top, bottom = (torch.from_numpy(np.interp(u, line[:, 0], line[:, 1])).float() for line in (upper, lower))
    hollow = torch.zeros_like(u, dtype=torch.bool)
    if closed:
        offset, gap = v - (top + bottom) / 2, (bottom - top).clamp(min=0)
        v = v + (offset * 400 / span).tanh() * gap / 2 * torch.exp(-((offset / (0.5 * span)) ** 2))
    elif fate < 0.7:
        drop, offset = span * rng.uniform(0.03, 0.2), v - top.lerp(bottom, 0.7)
        across = (2 * u - upper[0, 0] - upper[-1, 0]) / (upper[-1, 0] - upper[0, 0])
        gap, jaw = drop * (1 - across**2).clamp(min=0) ** 0.7, drop * torch.exp(-((across / 2.5) ** 2))
        hollow = (offset > 0) & (offset < gap)
        v = v - (offset > 0) * gap.lerp(jaw, ((offset - gap) / span / 0.4).clamp(0, 1))
    return u, v, closed, hollow


def head_on(sitter: Sitter, u: Tensor, v: Tensor, inverse: Tensor, yaw: float) -> Head:
    """Where a sitter has come to lie. `inverse` takes a small step in the source to one on the canvas."""
    mirrored = bool(inverse.det() < 0)
    wanted = torch.tensor([[sitter.x, sitter.y]])
    if sitter.mesh is not None:
        wanted = torch.cat([wanted, torch.from_numpy(sitter.mesh[list(POINTS), :2]).float()])
    looked, places = (torch.stack([x[::2, ::2].flatten() for x in pair], dim=1) for pair in ((u, v), (X, Y)))
    nearest = torch.cdist(wanted - wanted[0], looked - wanted[0]).argmin(1)
    rest, at_edge = (
        (wanted - looked[nearest]) @ inverse.T,
        (places[nearest] - SIDE / 2).abs().amax(1, True) > SIDE / 2 - 2,
    )
    found = places[nearest] + torch.where(at_edge, rest, rest.clamp(-1, 1))
    side = sitter.side * float(inverse.det().abs().sqrt())
    if sitter.mesh is None:
        return Head(float(found[0, 0]), float(found[0, 1]), side, None)
    outward = torch.from_numpy(sitter.mesh[list(POINTS)] - sitter.mesh[[234, 454]].mean(0)).float()
    facing = -(outward[:, 2] + outward[:, 0] * yaw) / outward.norm(dim=1) > -0.1
    points = torch.cat([found[1:], facing[:, None]], dim=1)
    x, y = ((found[1:].amin(0) + found[1:].amax(0)) / 2).tolist()
    return Head(x, y, side, points[MIRRORED] if mirrored else points)


def framed(
    source: Source, rng: Random, centre: tuple[float, float], unit: float, at: tuple[float, float], drawn: bool = False
) -> Canvas:
    """The source's point `centre` comes to lie `at` a place on the canvas, whose pixel is `unit` of the source's."""
    size, sitter = source.size, source.sitters[0] if len(source.sitters) == 1 else None
    close = sitter is not None and sitter.side / unit > 0.15 * SIDE
    roll, stretch = rng.gauss(0, rng.choice([0.08, 0.08, 0.25]) if close else 0.05), math.exp(rng.gauss(0, 0.05))
    cos, sin, flip = math.cos(roll), math.sin(roll), rng.choice([-1, 1])
    matrix = torch.tensor([[cos * flip * stretch, -sin * flip * stretch], [sin / stretch, cos / stretch]]) * unit
    across, down = X - at[0] + clouds(4)[0, 0] * 4, Y - at[1] + clouds(4)[0, 0] * 4
    u, v = (centre[n] + matrix[n, 0] * across + matrix[n, 1] * down for n in (0, 1))
    yaw, closed, hollow, relief = 0.0, False, torch.zeros_like(u), None
    if close and sitter is not None and sitter.mesh is not None:
        if rng.random() < (0.55 if source.bust else 0.25):
            # Mostly on in the direction that the head already has.
            own = float(sitter.mesh[face_mesh.NOSE, 0] - sitter.mesh[[234, 454], 0].mean())
            yaw = math.copysign(rng.uniform(0.05, 0.75), own + rng.gauss(0, 0.03 * sitter.side))
            u, v = turned(source, u, v, yaw, rng.gauss(0.03, 0.12))
        u, v, closed, hollow = reshaped(sitter.mesh, u, v, rng, drawn)
        relief = sampled(source.relief[None, None], u, v, size, "bilinear", "zeros") / unit
    picture = source.picture
    if unit > 1.3:
        picture = picture.resize((round(size[1] / unit * 1.2), round(size[0] / unit * 1.2)), Image.Resampling.LANCZOS)
    lab = to_lab(sampled(pixels(picture), u, v, size, "bicubic", "reflection").clamp(0, 1))
    labels, edge = (
        sampled(source.labels[None, None].float(), u, v, size, "nearest", padding)[0, 0].byte()
        for padding in ("reflection", "border")
    )
    heads = [head_on(one, u + hollow * 1e3, v, matrix.inverse(), yaw) for one in source.sitters]
    canvas = Canvas(lab, labels, heads, relief)
    canvas.paint(blur(hollow.float()[None, None], 1.5), colour(rng.uniform(2, 22), 14, 20) + clouds(20) * 3, "mouth")
    if closed:
        canvas.paint(canvas.mask("mouth"), canvas.mean("lips") * rng.uniform(0.2, 0.6), "lips")
    # Beyond the picture only the clothes of a bust go on.
    outside = (u < 0) | (u > size[1]) | (v < 0) | (v > size[0])
    goes_on = torch.zeros_like(outside)
    if source.bust and sitter is not None:
        across, down = (u - sitter.x).abs() / sitter.side, (v - sitter.y) / sitter.side
        goes_on = among(edge, "clothes", "neck") & (
            across < 1.0 + rng.uniform(0.3, 0.6) * (down - 0.8).clamp(min=0) ** 0.5
        )
    canvas.paint(outside & goes_on & ~among(labels, "clothes"), canvas.mean("clothes"), "clothes")
    canvas.paint(outside & ~goes_on & (labels != LABELS["background"]), canvas.mean("background"), "background")
    return canvas
