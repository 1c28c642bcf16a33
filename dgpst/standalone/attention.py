"""diffusers' attention layers on the core's kernel, with an image prompt passed in `cross_attention_kwargs`."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..diffusion.adapter import ImagePrompt
from ..diffusion.kernels import attention


@dataclass(frozen=True)
class _Processor:
    layer: int

    def __call__(
        self,
        attn: Any,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor | None = None,
        attention_mask: None = None,
        prompt: ImagePrompt | None = None,
    ) -> Tensor:
        context = hidden_states if encoder_hidden_states is None else encoder_hidden_states
        query = attn.to_q(hidden_states)
        result = attention(query, attn.to_k(context), attn.to_v(context), attn.heads)
        if prompt is not None and encoder_hidden_states is not None:
            result = result + prompt.attend(self.layer, query, attn.heads)
        return attn.to_out[0](result)


def install_attention(network: Any) -> None:
    network.set_attn_processor({name: _Processor(layer) for layer, name in enumerate(network.attn_processors)})
