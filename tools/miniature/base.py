"""Makes a miniature in SD 1.5's shape for `dgpst train`: a small UNet trained on portraits, and a small image encoder.

    python tools/miniature/base.py PORTRAITS OUT --tokenizer DIR

OUT/sd is a diffusers folder around the real stabilityai/sd-vae-ft-mse, and OUT/encoder is DINOv2-small at 112 px.
"""

import argparse
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from tqdm import trange

from dgpst.files.dataset import find_examples
from dgpst.models.devices import best_device, wide_range_dtype
from dgpst.settings import DEFAULTS, DINOV2
from dgpst.standalone.loading import Base
from dgpst.training.batches import Batches, Latents
from dgpst.training.start import first_weights

SIZE, ENCODER_SIDE, WIDTH, BATCH = 128, 112, 128, 32
MOST_WEIGHT = 10


def blank_pipeline(tokenizer: Path, vae: Any, channels: tuple[int, ...], width: int) -> Any:
    """The text encoder is random and stays so: the prompt never changes, so it need only be a constant."""
    library: Any = diffusers
    text = {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1, "num_attention_heads": 2}
    return library.StableDiffusionPipeline(
        vae=vae,
        text_encoder=transformers.CLIPTextModel(
            transformers.CLIPTextConfig.from_dict(text | {"max_position_embeddings": 8})
        ),
        tokenizer=transformers.CLIPTokenizer.from_pretrained(tokenizer),
        unet=library.UNet2DConditionModel(
            sample_size=64,
            block_out_channels=channels,
            cross_attention_dim=width,
            attention_head_dim=2,
            norm_num_groups=channels[0] // 4,
        ),
        scheduler=library.DDIMScheduler(
            beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", clip_sample=False, steps_offset=1
        ),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def small_encoder() -> Any:
    encoder: Any = transformers.Dinov2Model.from_pretrained(DINOV2)
    embeddings, patches = encoder.embeddings, (ENCODER_SIDE // encoder.config.patch_size) ** 2
    tokens = torch.empty(1, 1 + patches, encoder.config.hidden_size)
    embeddings.position_embeddings.data = embeddings.interpolate_pos_encoding(tokens, ENCODER_SIDE, ENCODER_SIDE)
    encoder.config.image_size = ENCODER_SIDE
    return encoder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("portraits", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tokenizer", type=Path, required=True, help="CLIP's, such as ComfyUI's comfy/sd1_tokenizer")
    parser.add_argument("--steps", type=int, default=1800)
    given = parser.parse_args()
    torch.manual_seed(0)
    device = best_device()
    dtype = wide_range_dtype(device)
    pipeline = blank_pipeline(
        given.tokenizer, AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse"), (64, 128, 128, 128), WIDTH
    )
    base = Base(pipeline, small_encoder())
    pipeline.save_pretrained(given.out / "sd")
    base.clip_vision.save_pretrained(given.out / "encoder")
    pipeline.vae.decoder.to(dtype)
    networks = base.with_weights(first_weights(base, None, 0)).to(device)
    examples = find_examples(given.portraits)
    batches, encode = Batches(examples, SIZE, 0, paired=False), Latents(networks, given.out / "latents")
    latents = torch.cat([encode(batches.take(range(n, n + 1)).images) for n in trange(len(examples), desc="encoding")])

    text, sigmas = networks.text(DEFAULTS.prompt).detach(), networks.sigmas.to(device)
    unet = networks.unet.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(unet.parameters(), betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, given.steps, pct_start=0.05, cycle_momentum=False)
    for _ in (bar := trange(given.steps, desc="training")):
        clean, timesteps = latents[torch.randint(len(latents), (BATCH,))], torch.randint(len(sigmas), (BATCH,))
        noise, sigma = torch.randn_like(clean), sigmas[timesteps].view(-1, 1, 1, 1)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            predicted = networks.noise((clean + sigma * noise) / (1 + sigma**2).sqrt(), timesteps, text)
        # A short run learns broad colour sooner if high noise counts for more than in SD's own loss.
        loss = ((1 + sigma**2).clamp(max=MOST_WEIGHT) * (predicted - noise).square()).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(unet.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        bar.set_postfix(loss=loss.item(), refresh=False)
    unet.to(memory_format=torch.contiguous_format).save_pretrained(given.out / "sd/unet")


if __name__ == "__main__":
    main()
