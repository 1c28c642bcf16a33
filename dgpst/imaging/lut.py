"""The one map of colours that comes nearest to a change. It knows nothing of where a colour lies."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

LUT_POINTS = 33
BEND, SAG = 2e-6, 2e-4
"""What a bend of the map costs, and a slope away from the nearest straight one, beside its mean squared error."""
STRAIGHT = 1e-3
"""Holds that straight map to no change along colours that the picture lacks, as all hues of a grey one."""
MOST_ROUNDS = 120
MOST_DOUBT = 0.03
"""In RGB. Colours that differ by less than the map's own error change alike, or it would bring out noise and blocks."""


def fitted(before: Tensor, after: Tensor) -> Tensor:
    """From rows of RGB, a table of (3, blue, green, red)."""
    known = F.pad(before, (0, 1), value=1)
    system = known.T @ known / len(known) + STRAIGHT * torch.diag(known.new_tensor([1, 1, 1, 0]))
    straight = torch.linalg.solve(system, known.T @ (after - before) / len(known))
    rest = after - before - known @ straight
    doubt = (rest - looked_up(_refined(before, rest), before)).norm(dim=1).mean().clamp(max=MOST_DOUBT)
    noise = doubt * torch.randn(before.shape, generator=torch.Generator().manual_seed(0))
    table = _refined(torch.cat([before + noise, before - noise]).clamp(0, 1), rest.repeat(2, 1))
    nodes = torch.cartesian_prod(*[torch.linspace(0, 1, LUT_POINTS)] * 3).flip(1)
    return (table + (nodes + F.pad(nodes, (0, 1), value=1) @ straight).T.view(table.shape)).clamp(0, 1)


def looked_up(table: Tensor, colours: Tensor) -> Tensor:
    """Rows of RGB through the table."""
    return F.grid_sample(table[None], (2 * colours - 1)[None, None, None], align_corners=True)[0, :, 0, 0].T


def _refined(colours: Tensor, wanted: Tensor) -> Tensor:
    """From a coarse table, so it is smooth in gaps."""
    table = colours.new_zeros(3, 2, 2, 2)
    for side in (5, 9, 17, LUT_POINTS):
        finer = F.interpolate(table[None], (side,) * 3, mode="trilinear", align_corners=True)[0]
        table = _solved(finer, colours, wanted)
    return table


def _solved(table: Tensor, colours: Tensor, wanted: Tensor) -> Tensor:
    """Least squares by conjugate gradients, starting from this table."""
    from scipy import sparse
    from scipy.sparse.linalg import cg

    side = table.shape[1]
    corner = (colours * (side - 1)).floor().clamp(0, side - 2)
    corners = torch.tensor(list(product((0.0, 1.0), repeat=3)))[:, None] + corner
    weights = (1 - (colours * (side - 1) - corners).abs()).prod(2).flatten().double()
    nodes = (corners @ torch.tensor([1.0, side, side**2])).long().flatten()
    rows = torch.arange(len(colours)).repeat(8)
    read = sparse.csr_array((weights.numpy(), (rows.numpy(), nodes.numpy())), (len(colours), side**3))
    step = sparse.diags([-1.0, 1.0], [0, 1], (side - 1, side))  # pyright: ignore[reportArgumentType]
    slope = sparse.kronsum(sparse.kronsum(line := step.T @ step, line), line) * (side - 1) ** 2
    system = (read.T @ read / len(colours) + (BEND * slope @ slope + SAG * slope) / side**3).tocsr()
    scaled, sums = sparse.diags(1 / system.diagonal()), read.T @ wanted.double().numpy() / len(colours)
    starts = table.flatten(1).double().numpy()
    planes = [
        cg(system, one, start, maxiter=MOST_ROUNDS, M=scaled)[0] for one, start in zip(sums.T, starts, strict=True)
    ]
    return torch.stack([torch.from_numpy(plane) for plane in planes]).float().view(table.shape)
