"""Makes a network's features comparable between places."""

import torch.nn.functional as F
from torch import Tensor


def descriptors(features: Tensor) -> Tensor:
    """BCHW features as centred unit vectors, (batch, positions, C); their products are Eq. 3."""
    vectors = features.flatten(2).transpose(1, 2).float()
    return F.normalize(vectors - vectors.mean(-1, keepdim=True), dim=-1)
