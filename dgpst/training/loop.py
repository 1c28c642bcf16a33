"""The training loop, on accelerate."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ..diffusion.checkpoint import OWN_NAME, load_checkpoint
from ..errors import InputError
from ..evaluation.perceptual import Lpips, Source
from ..files.atomic import remove_partials
from ..files.dataset import Example, find_examples
from ..models.devices import compute_dtype, has_bf16, wide_range_dtype
from ..models.installation import command_line
from ..settings import Precision, Recipe, Settings
from ..standalone.loading import Base
from ..standalone.networks import Networks
from ..standalone.pipeline import DiffusionEngine
from .batches import Batch, Batches, Latents
from .interrupts import deferred
from .origin import Origin
from .stages import SemanticStage, Stage, StyleStage
from .start import first_weights
from .state import RunFolder

WEIGHT_DECAY = 1e-2
_MIXED = {torch.float32: "no", torch.bfloat16: "bf16", torch.float16: "fp16"}


@dataclass(frozen=True)
class Inputs:
    data: Path
    checkpoint: str
    clip_vision: Path
    sd_config: Path | None
    weights: Path | None
    ip_adapter: Path | None
    lpips: Source
    cache: Path | None


def train(recipe: Recipe, inputs: Inputs, out: Path, resume: bool, precision: Precision, device: torch.device) -> None:
    dtype = (wide_range_dtype if has_bf16(device) else compute_dtype)(device, precision)
    sharing = DistributedDataParallelKwargs(gradient_as_bucket_view=True, broadcast_buffers=False)
    accelerator = Accelerator(mixed_precision=_MIXED[dtype], cpu=device.type == "cpu", kwargs_handlers=[sharing])
    examples = _examples(inputs.data, recipe.stage)
    origin = Origin.of(inputs.checkpoint, inputs.clip_vision, examples, recipe.stage)
    folder = RunFolder(out, recipe, recipe.batch * recipe.accumulate * accelerator.num_processes, origin)
    state, has_weights = folder.check(resume), (out / OWN_NAME).exists()
    if state and has_weights:
        # What this stage does not train is carried on from the run itself, whatever the options now say.
        inputs = replace(inputs, weights=out)
    stage = _stage(recipe, inputs, accelerator.device, dtype, wide_range_dtype(device, precision))
    if state:
        folder.check_passed_on(state, stage.networks.checkpoint(), bool(inputs.weights or inputs.ip_adapter))
    # No process may write to the folder before all have looked at it.
    accelerator.wait_for_everyone()
    batches = Batches(examples, recipe.size, recipe.seed, paired=recipe.stage == 1)
    _Run(accelerator, stage, batches, Latents(stage.networks, inputs.cache), folder, state).finish()
    accelerator.end_training()


def _examples(data: Path, stage: int) -> list[Example]:
    examples = find_examples(data)
    if stage == 1 and (bare := [example.picture.name for example in examples if not example.labelled]):
        raise InputError(
            f"Stage 1 needs labels, and {len(bare)} of {len(examples)} pictures in {data} have none, such as "
            f"{bare[0]}; put NAME.png beside each NAME.jpg, as `{command_line('regions')}` writes them."
        )
    if len(examples) < 2:
        raise InputError(f"{data} holds one picture; training needs at least two.")
    return examples


def _stage(recipe: Recipe, inputs: Inputs, device: torch.device, dtype: torch.dtype, decoder: torch.dtype) -> Stage:
    try:
        lpips = Lpips(inputs.lpips).to(device) if recipe.stage == 1 and recipe.cycle_weight else None
    except InputError as error:
        raise InputError(f"The cyclic loss needs LPIPS, and {error}, or set --lpips or --cycle-weight 0.") from error
    weights = load_checkpoint(inputs.weights) if inputs.weights else None
    base = Base.load(inputs.checkpoint, inputs.clip_vision, inputs.sd_config, dtype, decoder, weights)
    weights = weights or first_weights(base, inputs.ip_adapter, recipe.seed)
    # A copy, because the file that they came from may be the one that a save replaces.
    weights = replace(weights, controlnet={n: t.to(torch.float32, copy=True) for n, t in weights.controlnet.items()})
    networks = base.with_weights(weights)
    for network in networks.modules():
        network.requires_grad_(False)
        # Stage 1 only passes the ControlNet on.
        if recipe.stage == 2 or network is not networks.controlnet:
            network.to(device)
    if recipe.checkpointing:
        networks.unet.enable_gradient_checkpointing()
        networks.controlnet.enable_gradient_checkpointing()
    return SemanticStage(networks, recipe, lpips) if recipe.stage == 1 else StyleStage(networks)


class _Run:
    def __init__(
        self,
        accelerator: Accelerator,
        stage: Stage,
        batches: Batches,
        latents: Latents,
        folder: RunFolder,
        state: dict[str, Any] | None,
    ) -> None:
        self.accelerator, self.batches, self.latents, self.folder = accelerator, batches, latents, folder
        self.recipe, self.networks = folder.recipe, stage.networks
        optimizer = torch.optim.AdamW(stage.trained.parameters(), self.recipe.lr, weight_decay=WEIGHT_DECAY, fused=True)
        self.saved: dict[str, Any] = {"trained": stage.trained, "optimizer": optimizer}
        self.saved |= {"scaler": accelerator.scaler} if accelerator.scaler else {}
        self.step = state["step"] if state else 0
        while state and state["parts"]:
            name, stored = state["parts"].popitem()
            if name in self.saved:
                self.saved[name].load_state_dict(stored)
        self.model, self.optimizer = accelerator.prepare(stage, optimizer)
        self.board = None
        if accelerator.is_main_process:
            remove_partials(folder.path)
            self.board = SummaryWriter(folder.path / "logs", purge_step=self.step + 1)

    def finish(self) -> None:
        total, first, busy = self.recipe.total_steps, self.step, 0.0
        bar = tqdm(self._prefetched(total), total=total, initial=first, unit="step", disable=self.board is None)
        with deferred() as stop, self.board or nullcontext():
            for batches in bar:
                start = time.perf_counter()
                losses = self._update(batches)
                seconds = time.perf_counter() - start
                busy, self.step = busy + seconds, self.step + 1
                bar.set_postfix(losses, refresh=False)
                if self.board:
                    for name, value in (losses | {"seconds per step": seconds}).items():
                        self.board.add_scalar(name, value, self.step)
                if self._anywhere(stop.is_set()):
                    self._save()
                    self.accelerator.print(f"Saved after step {self.step}; add --resume to go on.")
                    raise KeyboardInterrupt
                if self.step % self.recipe.save_every == 0 and self.step < total:
                    self._save()
                    self._show()
            self._save()
            self._show()
        if self.step > first:
            self.accelerator.print(f"{busy / (self.step - first):.3g} s a step, {_peak_memory(self.networks)}")

    def _prefetched(self, total: int) -> Iterator[list[Batch]]:
        """Each step's batches for this process, read while the step before computes."""
        size, share = self.recipe.batch, self.recipe.batch * self.recipe.accumulate

        def read(step: int) -> list[Batch]:
            first = step * self.folder.whole_batch + self.accelerator.process_index * share
            return [self.batches.take(range(start, start + size)) for start in range(first, first + share, size)]

        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(read, self.step)
            for step in range(self.step, total):
                ready, coming = coming, pool.submit(read, step + 1)
                if self._anywhere(isinstance(ready.exception(), InputError)):
                    # A damaged picture costs none of the steps so far.
                    self._save()
                    self.accelerator.wait_for_everyone()
                    raise ready.exception() or InputError("Another process met a damaged picture.")
                yield ready.result()

    def _anywhere(self, here: bool) -> bool:
        """Whether it holds in any process. All must stop after the same step, and only the first one saves."""
        return bool(self.accelerator.reduce(torch.tensor(float(here), device=self.networks.device), "sum"))

    def _update(self, batches: list[Batch]) -> dict[str, float]:
        accelerator, sums = self.accelerator, Counter[str]()
        for batch in batches:
            with nullcontext() if batch is batches[-1] else accelerator.no_sync(self.model):
                losses: dict[str, Tensor] = self.model(batch, self.latents(batch.images))
                accelerator.backward(sum(losses.values()) / len(batches))
            sums.update({name: loss.detach() / len(batches) for name, loss in losses.items()})
        means: Any = accelerator.reduce(dict(sums), "mean")
        self._check_finite(means.values())
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {name: float(loss) for name, loss in means.items()}

    def _check_finite(self, tensors: Iterable[Tensor]) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise InputError(
                f"The loss or the weights are not finite after step {self.step}, and the last save was kept; "
                "go on from it with --weights and a lower --lr, or with --precision fp32."
            )

    def _save(self) -> None:
        if self.board:
            self._check_finite(self.saved["trained"].parameters())
            states = {name: saved.state_dict() for name, saved in self.saved.items()}
            self.folder.save(self.step, states, self.networks.checkpoint())

    def _show(self) -> None:
        """The first two pictures, the warp of one onto the other and, in stage 2, the transfer."""
        if not self.board:
            return
        content, reference = self.batches.take(range(2)).images[:2].to(self.networks.device).split(1)
        engine, settings = DiffusionEngine(self.networks), Settings(size=0, preset="fast")
        with self.accelerator.autocast():
            pictures = [content, reference, engine.warp(content, reference, settings)]
            pictures += [engine.generate(content, reference, settings)] if self.recipe.stage == 2 else []
        self.board.add_images("content, reference, warp, result", torch.cat(pictures).float(), self.step)


def _peak_memory(networks: Networks) -> str:
    if networks.device.type == "cuda":
        return f"at most {torch.cuda.max_memory_reserved(networks.device) / 1e9:.1f} GB on the GPU"
    status = Path("/proc/self/status")
    if not status.exists():
        return "peak memory unknown"
    return f"at most {int(status.read_text().split('VmHWM:')[1].split()[0]) * 1024 / 1e9:.1f} GB of memory"
