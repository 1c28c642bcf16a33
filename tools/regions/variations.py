"""Makes many labelled portraits from four: new framing, colours, hair, necklines, backdrops and media."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from dgpst.imaging.colour import from_lab, to_lab
from dgpst.imaging.images import resample, resize, scaled
from dgpst.regions.labels import from_labels
from dgpst.regions.parts import indices

SIDE = 448
HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "pictures"
SHARES = {
    EXAMPLES / "dgpst_astronaut.png": 0.38,
    HERE / "exemplars/obama.jpg": 0.32,
    EXAMPLES / "dgpst_grace_hopper.jpg": 0.2,
    EXAMPLES / "dgpst_pere_tanguy.webp": 0.1,
}
SCENES = ("coffee", "rocket", "brick", "grass", "gravel", "text")
"""Public-domain and CC0 pictures of scikit-image, as backdrops."""
BEARD = 19
"""The exemplars' label maps have this one number beyond CelebAMask-HQ's."""
FACE = ("skin", "beard", "eyes", "brows", "lips", "mouth", "glasses")
Y, X = torch.meshgrid(*[torch.arange(SIDE) + 0.5] * 2, indexing="ij")


@dataclass
class Portrait:
    lab: Tensor
    regions: Tensor

    def mask(self, *names: str) -> Tensor:
        return self.regions[:, indices(*names)].sum(1, keepdim=True)

    def spot(self, *names: str) -> tuple[float, float, float, float]:
        """The centre (x, y) and the half width and height of these parts."""
        rows, columns = (self.mask(*names)[0, 0] > 0.5).nonzero().float().T
        if not len(rows):
            return SIDE / 2, SIDE / 2, 1.0, 1.0
        left, right, top, bottom = map(float, (columns.min(), columns.max(), rows.min(), rows.max()))
        return (left + right) / 2, (top + bottom) / 2, (right - left) / 2 + 1, (bottom - top) / 2 + 1

    def mean(self, *names: str) -> Tensor:
        mask = self.mask(*names)
        return (self.lab * mask).sum((2, 3), keepdim=True) / mask.sum().clamp(min=1)

    def paint(self, alpha: Tensor, lab: Tensor, part: str) -> None:
        self.lab = torch.lerp(self.lab, lab.expand_as(self.lab), alpha)
        self.regions = self.regions * (1 - alpha)
        self.regions[:, indices(part)] += alpha

    def recolour(self, colour: Tensor, contrast: float, *names: str) -> None:
        self.lab = torch.lerp(self.lab, (self.lab - self.mean(*names)) * contrast + colour, self.mask(*names))


def pixels(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)[None] / 255


def load_exemplars() -> list[Portrait]:
    exemplars = []
    for path in SHARES:
        name = path.stem.removeprefix("dgpst_")
        labels = torch.from_numpy(np.array(Image.open(HERE / f"exemplars/{name}.labels.png")))[None, None]
        image = pixels(Image.open(path))
        regions = from_labels(labels)
        regions[:, indices("beard")] = (labels == BEARD).float()
        exemplars.append(Portrait(to_lab(resize(image, (labels.shape[2], labels.shape[3]))), regions))
    return exemplars


@cache
def scene(name: str) -> Portrait:
    lab = to_lab(pixels(Image.fromarray(getattr(skimage.data, name)())))
    return Portrait(lab, from_labels(torch.zeros_like(lab[:, :1])))


def colour(lightness: float, chroma: float, hue: float) -> Tensor:
    hue = math.radians(hue)
    return torch.tensor([lightness, chroma * math.cos(hue), chroma * math.sin(hue)]).view(1, 3, 1, 1)


def any_colour(rng: Random) -> Tensor:
    lightness = rng.choice([rng.uniform(0, 15), rng.uniform(85, 100), rng.uniform(10, 90), rng.uniform(10, 90)])
    return colour(lightness, rng.random() ** 2 * 2 * min(lightness, 105 - lightness, 30), rng.uniform(0, 360))


def clouds(cells: int, channels: int = 1) -> Tensor:
    return F.interpolate(torch.randn(1, channels, cells, cells), (SIDE, SIDE), mode="bicubic")


def blur(x: Tensor, by: float) -> Tensor:
    return resample(resample(x, scaled((SIDE, SIDE), 1 / by)), (SIDE, SIDE))


def closed_mouth(source: Portrait) -> Portrait:
    """The same portrait with its lips drawn together over the teeth."""
    height, width = source.lab.shape[-2:]
    rows = torch.arange(height)[:, None] + 0.5
    mouth = source.mask("mouth")[0, 0]
    gap = F.avg_pool1d(mouth.sum(0)[None], 5, 1, 2)[0]
    _, y, _, half_height = source.spot("mouth")
    middle = torch.where(mouth.any(0), (mouth * rows).sum(0) / mouth.sum(0).clamp(min=1), y - half_height)
    offset = rows - middle
    v = rows + (offset * 1.5).tanh() * gap / 2 * torch.exp(-((offset / (5 * half_height)) ** 2))
    grid = torch.stack([((torch.arange(width) + 0.5) / width).expand_as(v), v / height], dim=-1)[None] * 2 - 1
    portrait = Portrait(*(F.grid_sample(x, grid, align_corners=False) for x in (source.lab, source.regions)))
    seam = torch.exp(-((offset / (0.2 * half_height)) ** 2)) * (gap > 0)
    portrait.paint(torch.maximum(seam, portrait.mask("mouth")), source.mean("lips") * 0.5, "lips")
    return portrait


def reframe(source: Portrait, rng: Random, face_height: float) -> Portrait:
    """Move, turn, mirror and bend the picture so that the face is this share of its height."""
    x, y, half_width, half_height = source.spot(*FACE)
    unit = 2 * max(half_height, 1.3 * half_width) / (face_height * SIDE)
    wander = 0.08 + 0.5 * max(0, 0.5 - face_height)
    u = X - SIDE * (0.5 + rng.gauss(0, wander * 0.7)) + clouds(4)[0, 0] * SIDE * face_height * 0.035
    v = Y - SIDE * (0.3 + 0.35 * face_height + rng.gauss(0, wander / 2)) + clouds(4)[0, 0] * SIDE * face_height * 0.035
    turn = rng.gauss(0, 0.13)
    u, v = u * math.cos(turn) - v * math.sin(turn), u * math.sin(turn) + v * math.cos(turn)
    u, v = x + u * unit * rng.choice([-1, 1]) * rng.uniform(0.88, 1.12), y + v * unit
    # Sliding the middle of the face sideways passes for a turn of the head.
    u = u + rng.gauss(0, 0.2) * half_width * torch.exp(
        -(((u - x) / half_width) ** 2) - ((v - y) / half_height / 1.5) ** 2
    )
    for part, most in (("eyes", 0.55), ("lips", 0.55), ("brows", 0.3)):
        x, y, half_width, _ = source.spot(part)
        reach = half_height * (0.16 if part == "lips" else 0.1)
        v = v - rng.uniform(-0.1, most) * (v - y) * torch.exp(
            -(((v - y) / reach) ** 2) - ((u - x) / half_width / 1.3) ** 4
        )
    height, width = source.lab.shape[-2:]
    grid = torch.stack([u / width, v / height], dim=-1)[None] * 2 - 1
    layers = torch.cat([source.lab, source.regions], dim=1)
    if unit > 1.5:
        layers = resample(layers, (round(height / unit), round(width / unit)))
    layers = F.grid_sample(layers, grid, padding_mode="reflection", align_corners=False)
    portrait = Portrait(layers[:, :3], layers[:, 3:])
    portrait.paint(
        ((grid.abs() > 1).any(-1) & (v < height) | (v > 1.3 * height))[None].float(), any_colour(rng), "background"
    )
    portrait.paint(((grid[..., 0].abs() > 1) & (v >= height))[None].float(), any_colour(rng), "background")
    return portrait


def new_colours(portrait: Portrait, rng: Random) -> None:
    skin = colour(rng.uniform(30, 88), rng.uniform(10, 38), rng.uniform(35, 70))
    shift = skin - portrait.mean("skin")
    portrait.lab = portrait.lab + shift * portrait.mask("skin", "ears", "neck", "lips", "brows")
    portrait.lab[:, :1] += clouds(3) * 6 - rng.uniform(0, 18) * blur(portrait.mask("neck"), 4)
    lightness = 3 + 80 * rng.random() ** 1.6
    hair = colour(lightness, rng.uniform(0, 1) * min(lightness, 35), rng.uniform(40, 85))
    portrait.recolour(any_colour(rng) if rng.random() < 0.08 else hair, min(1.1, 0.3 + lightness / 40), "hair")
    if rng.random() < 0.5:
        portrait.recolour(torch.lerp(skin, hair * 0.6, rng.uniform(0.3, 0.9)), 0.8, "brows")
    if rng.random() < 0.6:
        lipstick = colour(rng.uniform(30, 70), rng.uniform(20, 65), rng.uniform(10, 40))
        portrait.recolour(torch.lerp(skin, lipstick, rng.uniform(0.3, 1)), 0.9, "lips")
    for part in ("clothes", "hat", "glasses"):
        if rng.random() < 0.7:
            portrait.recolour(any_colour(rng), rng.uniform(0.2, 1.1), part)
    if rng.random() < 0.25:
        portrait.lab = portrait.lab + portrait.mask("clothes") * clouds(rng.randint(15, 70), 3).tanh() * 18
    if rng.random() < 0.5:
        shadow = (blur(portrait.mask("eyes"), rng.uniform(3, 16)) * 4).clamp(max=1) * portrait.mask("skin")
        portrait.lab[:, :1] *= 1 - shadow * rng.uniform(0.3, 0.8)


def new_neckline(portrait: Portrait, rng: Random) -> None:
    x, y, half_width, half_height = portrait.spot(*FACE)
    across, down = (X - x) / (half_width * rng.uniform(0.8, 3)), (Y - y - half_height * 0.8) / half_height
    opening = (across.abs() ** rng.uniform(1, 2.5) + down / rng.uniform(0.6, 1.8) - 1) * -40
    alpha = opening.sigmoid()[None, None] * portrait.mask("clothes")
    skin = (portrait.mean("skin") + clouds(SIDE // 2) * 0.5).clone()
    skin[:, :1] += clouds(9) * 3 - 40 * blur(portrait.mask(*FACE), half_height / 3) * rng.random() - rng.uniform(0, 8)
    portrait.paint(alpha, skin, "neck")


def strands(canvas: Image.Image, rng: Random, hair: Tensor) -> tuple[Tensor, Tensor]:
    """The coverage and the Lab of hair that was drawn at twice the size, in shades around 125."""
    shade, alpha = torch.from_numpy(np.array(canvas)).permute(2, 0, 1)[:, None, None].float()
    shade, alpha = resample(shade, (SIDE, SIDE)), resample(alpha / 255, (SIDE, SIDE))
    return alpha, hair * (shade / alpha.clamp(min=1e-3) / 125) ** rng.uniform(0.8, 1.8)


def new_beard(portrait: Portrait, rng: Random) -> None:
    """Stubble, which stays skin, or a moustache, a goatee or a full beard."""
    x, y, mouth, _ = portrait.spot("lips")
    _, middle, half_width, half_height = portrait.spot(*FACE)
    across, down = (X - x) / mouth, (Y - y) / mouth
    area = ((down + 0.22 * half_height / mouth + rng.uniform(-0.05, 0.12) * across**2) * 8).sigmoid() * portrait.mask(
        "skin"
    )
    hair = (
        colour(rng.uniform(50, 80), 4, 80) if rng.random() < 0.2 else colour(rng.uniform(3, 30), rng.uniform(0, 14), 60)
    )
    kind = rng.random()
    if kind < 0.25:
        portrait.lab = torch.lerp(portrait.lab, hair, (rng.uniform(0.1, 0.4) + clouds(SIDE) * 0.2).clamp(0, 1) * area)
        return
    if kind < 0.55:
        area = area * ((1.25 - across.abs()) * 8).sigmoid() * (((0.1 - down) * 8).sigmoid() if kind < 0.4 else 1)
    else:
        length = middle + half_height * rng.uniform(0.95, 1.5) - y
        below = ((X - x) / half_width / 0.85) ** 2 + ((Y - y) / length) ** 2 < 1
        area = area + (below & (down > 0)) * portrait.mask("neck", "clothes")
    canvas = Image.new("LA", (SIDE * 2, SIDE * 2))
    draw = ImageDraw.Draw(canvas)
    length, curl = mouth * rng.uniform(0.1, 0.4), rng.uniform(0.15, 0.8)
    roots = (area[0, 0] > torch.rand(SIDE, SIDE)).nonzero().tolist()
    for row, column in (
        rng.choices(roots, k=min(20_000, round(len(roots) * rng.uniform(2, 8) / length))) if roots else ()
    ):
        dx, dy = length * rng.gauss(0.15 * (column - x) / mouth, curl), length * rng.uniform(0.5, 1)
        draw.line([2 * column - dx, 2 * row - dy, 2 * column + dx, 2 * row + dy], (int(rng.uniform(70, 190)), 255), 1)
    alpha, lab = strands(canvas, rng, hair)
    free = 1 - portrait.mask("lips", "mouth")
    portrait.lab = torch.lerp(portrait.lab, hair, area * rng.uniform(0.1, 0.9))
    portrait.paint(area.clamp(0, 1), portrait.lab, "beard")
    portrait.paint(alpha * free, lab, "beard")


def new_glasses(portrait: Portrait, rng: Random) -> None:
    """Dark lenses, or frames alone."""
    x, y, half_width, _ = portrait.spot("eyes")
    across, down = ((X - x).abs() / half_width - 0.68) / 0.58, ((Y - y) / half_width - 0.08) / rng.uniform(0.3, 0.5)
    corners = rng.uniform(2, 5)
    radius = (across.abs() ** corners + down.abs() ** corners) ** (1 / corners)
    alpha = ((1 - radius) * 50).sigmoid()
    if rng.random() < 0.6:
        alpha = alpha * ((radius - rng.uniform(0.8, 0.94)) * 50).sigmoid()
    bridge = (across < -0.85) & ((down + 0.3).abs() < 0.1)
    portrait.paint(torch.maximum(alpha, bridge)[None, None], any_colour(rng) * 0.3 + clouds(12) * 2, "glasses")


def new_cap(portrait: Portrait, rng: Random) -> None:
    """A knitted or cloth cap with a turned-up edge."""
    x, y, half_width, half_height = portrait.spot(*FACE)
    across, down = (X - x) / half_width / rng.uniform(1.15, 1.35), (Y - y) / half_height + rng.uniform(0.45, 0.7)
    above = rng.uniform(0.1, 0.35) * across**2 - down
    dome = 1 - across**2 - (down.clamp(max=0) / rng.uniform(0.9, 1.3)) ** 2
    ribs = (across / (dome + across**2).clamp(min=0.1).sqrt() * rng.uniform(25, 70)).sin() * rng.choice([0, 0.1, 0.3])
    fold = torch.exp(-(((above - rng.uniform(0.25, 0.45)) / 0.025) ** 2))
    shade = (0.7 + 0.35 * dome) * (1 + ribs) * (1 - 0.5 * fold) + clouds(10) * 0.06 + clouds(SIDE // 2) * 0.05
    alpha = ((dome * 60).sigmoid() * (above * 90).sigmoid())[None, None]
    portrait.paint(portrait.mask("hair") * (above > 0.2) * (1 - alpha), portrait.mean("background"), "background")
    portrait.paint(alpha, (any_colour(rng) + colour(5, 0, 0)) * shade, "hat")


def new_hair(portrait: Portrait, rng: Random) -> None:
    """Locks of strands from the crown, round the face and down; some fall in front of the shoulders."""
    x, y, half_width, half_height = portrait.spot(*FACE)
    length, volume, wave = rng.uniform(0.6, 2.6), rng.uniform(0.25, 0.85), rng.random() ** 2 * 0.16
    crown, parting, pitch = rng.uniform(1.15, 1.45), rng.gauss(0, 0.25), rng.uniform(6, 22)
    canvas = Image.new("LA", (SIDE * 2, SIDE * 2))
    draw = ImageDraw.Draw(canvas)
    t = np.linspace(0, 1, 40)
    arc = np.minimum(t * 2.2, 1) * math.pi / 2
    for _ in range(110):
        side, out, phase, tone = rng.choice([-1, 1]), rng.random(), rng.uniform(0, 7), rng.gauss(0, 16)
        reach, drift = length * rng.uniform(0.75, 1.1), rng.gauss(0, 0.2) - 0.4 * (1 - out) * rng.random()
        fall = np.maximum(t * 2.2 - 1, 0) / 1.2
        across = parting * np.cos(arc) + side * ((0.85 + out * volume) * np.sin(arc) + drift * fall**1.5)
        across = across + wave * t * np.sin(t * pitch + phase)
        down = -(0.9 + out * (crown - 0.9)) * np.cos(arc) + reach * fall - 0.1
        sheen = tone + 20 * np.sin(t * pitch + phase) * (0.3 + wave * 8) - 45 * (1 - out) * np.minimum(fall * 3, 1)
        for _ in range(14):
            spread = rng.gauss(0, 0.035) + rng.gauss(0, 0.04) * t
            points = (
                np.stack([x + (across + spread) * half_width, y + (down + rng.gauss(0, 0.025)) * half_height], 1) * 2
            )
            shade, width = rng.gauss(135, 16) + sheen, rng.randint(1, max(1, round(half_width / 30)))
            for start in range(0, 39, 3):
                draw.line(points[start : start + 4].flatten().tolist(), (int(shade[start]), 255), width)
    hair = portrait.mean("hair") if portrait.mask("hair").sum() > 50 else colour(20, 10, 60)
    behind = ["background", "hair", *(["clothes", "ears"] if rng.random() < 0.75 else [])]
    shown = portrait.mask(*behind) + (portrait.mask("skin") if rng.random() < 0.4 else 0)
    alpha, lab = strands(canvas, rng, hair)
    portrait.paint(alpha * shown, lab, "hair")


def backdrop(exemplars: list[Portrait], rng: Random) -> Tensor:
    if rng.random() < 0.35:
        return any_colour(rng) + clouds(rng.randint(2, 6), 3) * rng.random() ** 2 * 12
    if rng.random() < 0.25:
        return torch.lerp(any_colour(rng), any_colour(rng), (clouds(rng.randint(3, 14)) * rng.uniform(1, 12)).sigmoid())
    source = rng.choice(exemplars) if rng.random() < 0.5 else scene(rng.choice(SCENES))
    height, width = source.lab.shape[-2:]
    while True:
        side = round(min(height, width) * rng.uniform(0.12, 1))
        top, left = rng.randint(0, height - side), rng.randint(0, width - side)
        window = (..., slice(top, top + side), slice(left, left + side))
        if source.regions[window][:, 0].mean() > 0.97:
            lab = resample(source.lab[window], (SIDE, SIDE)).rot90(rng.randrange(4), (2, 3))
            return blur(torch.lerp(lab, any_colour(rng), rng.uniform(0, 0.7)), 1 + rng.random() ** 3 * 25)


def new_medium(image: Tensor, rng: Random) -> Tensor:
    """The same picture as a print, a drawing or a flat cartoon might show it."""
    kind = rng.random()
    lab = to_lab(image)
    lines = (lab[:, :1] + 8) / (blur(lab[:, :1], rng.uniform(3, 9)) + 8)
    if kind < 0.1:
        ink = ((lines - 0.9) * rng.uniform(8, 30) + 1.5).sigmoid() * (lab[:, :1] / 100).clamp(0.01, 1) ** rng.uniform(
            0, 0.3
        )
        lab = ink * colour(rng.uniform(70, 105), rng.uniform(0, 8), 85)
    elif kind < 0.2:
        step = rng.uniform(10, 25)
        lab = blur(lab, rng.uniform(1, 3))
        lab[:, :1] = (lab[:, :1] / step).round() * step * ((lines - 0.8) * 25).sigmoid()
        lab[:, 1:] *= rng.uniform(1, 1.6)
    elif kind < 0.4:
        lab[:, 1:] = colour(0, rng.choice([0, 0, rng.uniform(0, 25)]), 75)[:, 1:]
    elif kind < 0.55:
        lab[:, 1:] += colour(0, rng.uniform(0, 30), rng.uniform(0, 360))[:, 1:]
    image = from_lab(lab) ** math.exp(rng.gauss(0, 0.25)) * rng.uniform(0.8, 1.15)
    image = blur(image, 1 + rng.random() ** 3 * 2) + torch.randn(SIDE, SIDE) * rng.random() ** 3 * 0.04
    return image.clamp(0, 1)


def variation(exemplars: list[Portrait], seed: int) -> tuple[Tensor, Tensor]:
    """One picture and its regions, SIDE pixels square."""
    rng = Random(seed)
    torch.manual_seed(seed)
    face_height = rng.uniform(0.42, 0.8) if rng.random() < 0.68 else math.exp(rng.uniform(-2.6, -0.85))
    source = rng.choices(exemplars, list(SHARES.values()))[0]
    if source.mask("mouth").any() and rng.random() < 0.5:
        source = closed_mouth(source)
    portrait = reframe(source, rng, face_height)
    if rng.random() < 0.85:
        new_colours(portrait, rng)
    if rng.random() < 0.7:
        portrait.paint(portrait.mask("background"), backdrop(exemplars, rng), "background")
    if rng.random() < 0.3:
        # Drawn and dimly lit portraits often have the same tone on both sides of the outline.
        level = portrait.mean(rng.choice(["hair", "clothes", "skin"])) + torch.randn(1, 3, 1, 1) * 3
        portrait.recolour(level, rng.uniform(0.1, 0.5), "background")
    changes = {new_neckline: 0.35, new_glasses: 0.1, new_hair: 0.45, new_cap: 0.1, new_beard: 0.28}
    for change, chance in changes.items():
        worn = {new_glasses: "glasses", new_cap: "hat", new_beard: "beard"}.get(change)
        if rng.random() < chance and not (worn and source.mask(worn).any()):
            change(portrait, rng)
    if rng.random() < 0.03:
        portrait.paint(torch.ones(1, 1, SIDE, SIDE), backdrop(exemplars, rng), "background")
    return new_medium(from_lab(portrait.lab), rng), portrait.regions
