"""Make-up and the pattern of light, carried from each point of the reference's face to its twin on the content's."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.images import size_of
from ..regions.faces import Face
from ..regions.landmarks import POINTS, Landmarks
from .measure import Measured
from .policy import PAINTED, Taking

WINDOW, SPANS = 112, 2.4
"""Of the window on the content's face: in pixels, and in spans from one outer eye corner to the other."""
WIDE, MEDIUM, FINE = 0.16, 0.06, 0.014
"""How far light, blush, and shadow and lipstick are blurred, in spans. Anything finer is the person's own."""
LIDS = ((161, 159, 157, 30, 28, 388, 386, 384, 260, 258), 0.12)
CHEEKS = ((50, 280), 0.3)
FEATURES = ((4, 2, 129, 358, 0, 61, 291, 17, 152, 149, 378), 0.17)
"""Landmarks, and how far their zone reaches. The last lends no light: its shade is that of a nose, or stubble."""
DARKENING = 0.7
"""Of blush, for each step that it reddens."""
LEAST_SHADOW = 7.0
"""Lids whose colours differ by less than this are mostly alike, and only lit differently."""
GELS, HARDEST = 3.0, 32.0
"""Light has a colour only if that varies over the face by about this much; and its lightness varies at most so much."""
PLAINNESS = 0.025
"""Light is taken to be even, as if this much more of the window showed it so."""
CLEARLY = 0.36
"""The reference is mirrored if that leaves less than this of the squared difference in light."""
_CHROMA = [1, 2, 4, 5]


@dataclass(frozen=True)
class _View:
    """Both faces in the window. Six channels are our Lab and then theirs, each less the mean of its skin."""

    strays: Tensor
    skin: Tensor
    lips: Tensor
    """Where both have these."""
    lids: Tensor
    """For each of the six channels: the skin, up to the eye's very rim."""
    mouth: Tensor
    clear: Tensor
    """Hair, hats and glasses throw shadows, which are theirs; this falls beside them."""
    trust: Tensor
    light: Tensor

    @classmethod
    def of(cls, here: Tensor, there: Tensor, trust: Tensor, lighting: Tensor, shapes: Tensor) -> "_View":
        strays, (skin, lips) = torch.cat([here[:, :3], there[:, :3]], dim=1), (here * there)[:, 3:5].split(1, dim=1)
        clear = (1 - 2.5 * _blurred(here[:, 5:6].maximum(there[:, 5:6]), MEDIUM)).clamp(min=0)
        light = _light(strays, skin * clear**2 * lighting * (3 * trust).clamp(max=1), shapes)
        light = light * _blurred((4 * trust).clamp(max=1), WIDE)
        lids = torch.cat([side[:, 7:].expand(-1, 3, -1, -1) for side in (here, there)], dim=1)
        return cls(
            strays, skin, lips, lids, here[:, 6:7], clear, _blurred((3 * trust - 0.6).clamp(0, 1), MEDIUM), light
        )

    @property
    def missed(self) -> Tensor:
        return ((self.light[:, 0] - self.light[:, 3]).square() * self.skin).sum()

    def blush(self, lighting: Tensor, light_left: Tensor) -> Tensor:
        """It is told by its red, and darkens as far as it reddens. Any other shade on a cheek is its shape."""
        colour = (_smoothed(self.strays - self.light, self.skin * lighting, MEDIUM) + light_left).unflatten(1, (2, 3))
        red, yellow = colour[:, :, 1].clamp(min=0), colour[:, :, 2]
        return torch.stack([-DARKENING * red, red, yellow.clamp(-red, red)], dim=2).flatten(1, 2)

    def shadow(self, light_left: Tensor) -> Tensor:
        """Its darkness is only added: to take our own away would lighten the lashes."""
        paint = _smoothed(self.strays - self.light, self.lids, FINE)
        paint[:, _CHROMA] += light_left[:, _CHROMA]
        paint[:, 3] = paint[:, 3].minimum(paint[:, 0] + 4)
        more = paint[:, 4:] - paint[:, 1:3]
        paint[:, 4:] -= more * torch.exp(-more.square().sum(1, keepdim=True) / LEAST_SHADOW**2)
        return paint

    def lipstick(self) -> Tensor:
        """Only how its colour runs from the outline inwards. The shine on the lips stays their own."""
        inward = _blurred(self.mouth, 1.5 * FINE)
        inward = inward - (inward * self.lips).sum() / self.lips.sum().clamp(min=1)
        slopes = (self.strays * inward * self.lips).sum((2, 3), keepdim=True) / ((inward**2 * self.lips).sum() + 0.2)
        return slopes * inward.clamp(min=-0.35) * self.trust


@dataclass(frozen=True)
class Patterns:
    """For the skin and for the lips: how our Lab and then theirs stray from the mean, at each place of the window."""

    on_skin: Tensor
    on_lips: Tensor
    centre: Tensor
    reach: float

    @classmethod
    def of(
        cls, ours: Measured, face: Face | None, theirs: Measured, lends: Tensor | None, taking: Taking
    ) -> "Patterns | None":
        """None without two faces, or if nothing is taken of them."""
        own, other = (one and one.landmarks for one in (face, theirs.portrait.largest_face))
        if not own or not other or not any(taking[name] for name in ("shading", "cheeks", "lids", "lips")):
            return None
        # A turned head has a short span.
        span = max(_between(own, 33, 263), 0.45 * _between(own, 10, 152), 1.0)
        centre, reach = own.places.mean(0), span * SPANS / 2
        steps = torch.linspace(-reach, reach, WINDOW)
        places = centre + torch.cartesian_prod(steps, steps)

        def zone(points: tuple[int, ...], size: float) -> Tensor:
            distances = torch.cdist(places, own.places[[POINTS.index(point) for point in points]]).amin(1)
            return torch.exp(-((distances / span / size) ** 4)).view(1, 1, WINDOW, WINDOW).to(ours.lab)

        here, there = _read(_planes(ours, None), places), _planes(theirs, lends)
        on_lids = zone(*LIDS)
        smooth, on_cheeks = (1 - 0.97 * zone(*FEATURES)) * (1 - 0.97 * on_lids), zone(*CHEEKS) * (1 - on_lids)
        lighting = smooth * (1 - 0.9 * on_cheeks)
        shapes = _shapes_of_light(own, (places - centre) / span).to(here)
        straight, mirrored = (
            _View.of(here, _read(there, twins), trust.view(1, 1, WINDOW, WINDOW).to(here), lighting, shapes)
            for twins, trust in (own.twins(places, way) for way in (other, other.mirrored()))
        )
        view = mirrored if mirrored.missed < CLEARLY * straight.missed else straight
        light = taking["shading"] * view.light
        make_up = taking["cheeks"] * on_cheeks * view.blush(smooth, view.light - light)
        make_up += taking["lids"] * on_lids * view.shadow(view.light - light)
        # Make-up is the same on both sides, so what differs is shade, or hidden on one.
        seen = torch.cat([make_up, torch.ones_like(view.trust)], dim=1) * view.trust * view.clear
        opposite = (own.twins(places, own.mirrored())[0] - centre) / reach
        both = seen + F.grid_sample(seen, opposite.flip(1).view(1, WINDOW, WINDOW, 2).to(seen), align_corners=True)
        on_skin = light + both[:, :-1] / both[:, -1:].clamp(min=1)
        return cls(on_skin, taking["lips"] * view.lipstick(), centre.to(here), reach)

    def at(self, part: str, places: Tensor) -> Tensor:
        """(1, 6, places) for these rows and columns of the content's regions."""
        grid = ((places - self.centre) / self.reach).flip(1)
        values = F.grid_sample(self.on_lips if part == "lips" else self.on_skin, grid[None, None], align_corners=True)
        return values[:, :, 0] * (4 - 4 * grid.abs().amax(1)).clamp(0, 1)


def _shapes_of_light(marks: Landmarks, places: Tensor) -> Tensor:
    """A row each: bands across the face, a slope down it, and a constant. The places are in spans from its middle."""
    across = F.normalize(marks.places[POINTS.index(263)] - marks.places[POINTS.index(33)], dim=0)
    sideways, down = (
        (places @ across).clamp(-0.6, 0.6),
        (places @ (across.flip(0) * torch.tensor([1, -1]))).clamp(-0.7, 0.5),
    )
    bands = (-(((sideways - torch.linspace(-0.6, 0.6, 5)[:, None]) / WIDE) ** 2) / 2).softmax(0)
    return torch.cat([bands, down[None], 10 * torch.ones_like(down)[None]])


def _light(strays: Tensor, weights: Tensor, shapes: Tensor) -> Tensor:
    """The nearest pattern of these shapes. Freer ones would take in a stubble, a hand's shade or a ruddy patch."""
    weighted = shapes * weights.flatten() / WINDOW**2
    system = weighted @ shapes.T + PLAINNESS**2 * torch.eye(len(shapes), device=shapes.device)
    amounts = torch.linalg.solve(system.cpu(), (weighted @ strays[0].flatten(1).T).cpu()).to(shapes)
    amounts[-2, _CHROMA] = 0
    varying = (amounts[:-1].T @ shapes[:-1]).view(2, 3, -1)
    light, chroma = varying[:, :1], varying[:, 1:]
    colourful = (chroma.square().sum(1, keepdim=True) @ weights.flatten() / weights.sum().clamp(min=1))[..., None]
    varying = torch.cat([HARDEST * (light / HARDEST).tanh(), chroma * colourful / (colourful + GELS**2)], dim=1)
    return varying.view(strays.shape) + (amounts[-1] * shapes[-1, 0]).view(1, 6, 1, 1)


def _between(marks: Landmarks, first: int, second: int) -> float:
    return float((marks.places[POINTS.index(first)] - marks.places[POINTS.index(second)]).norm())


def _planes(picture: Measured, mask: Tensor | None) -> Tensor:
    """Lab less the skin's mean; the skin; the lips; what throws shadows on them; and the whole mouth."""
    skin, lips = (picture.of_part(part) * picture.portrait.visible(mask) for part in ("skin", "lips"))
    mean = (picture.lab * skin).sum((2, 3), keepdim=True) / skin.sum().clamp(min=1e-6)
    lids = picture.portrait.painted[:, [PAINTED.index("skin")]] ** 2 * picture.portrait.visible(mask)
    shading = picture.of_part("hair", "hat") + 3 * picture.of_part("glasses")
    return torch.cat([picture.lab - mean, skin, lips, shading, picture.of_part("lips", "teeth", "mouth"), lids], dim=1)


def _read(values: Tensor, places: Tensor) -> Tensor:
    grid = (places / torch.tensor(size_of(values)) * 2 - 1).flip(1).view(1, WINDOW, WINDOW, 2)
    return F.grid_sample(values, grid.to(values), align_corners=False)


def _blurred(values: Tensor, spans: float) -> Tensor:
    steps = torch.linspace(0, SPANS, WINDOW, device=values.device)
    kernel = (((steps[:, None] - steps) / spans).square() / -2).clamp(min=-30).softmax(1)
    return kernel @ values @ kernel.T


def _smoothed(values: Tensor, weights: Tensor, spans: float) -> Tensor:
    """They fall to 0 far from any weight."""
    return _blurred(values * weights, spans) / (_blurred(weights, spans) + 1e-4 / spans)
