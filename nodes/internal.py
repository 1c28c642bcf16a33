"""The two steps that `host/wiring.py` puts into a queued graph. They are not offered in the editor."""

from functools import reduce
from typing import Any

from comfy_api.latest import io

from .checks import checked
from .host.guard import guarded
from .host.resume import Resume
from .host.wiring import ADD_GUARD, KEEP_RESUME
from .schema import CATEGORY


class KeepResume(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id=KEEP_RESUME,
            category=CATEGORY,
            description="Tells a sampler that this latent is still DDIM Inverse's. It is added by itself where needed.",
            inputs=[io.Latent.Input("latent"), io.AnyType.Input("inverted"), io.AnyType.Input("also", optional=True)],
            outputs=[io.Latent.Output()],
            is_dev_only=True,
        )

    @classmethod
    @checked
    def execute(cls, latent: dict[str, Any], inverted: Any, also: Any = None) -> io.NodeOutput:
        """A node made `latent` from the other two."""
        samples, given = latent["samples"], [one.get("samples") for one in (inverted, also) if isinstance(one, dict)]
        resumes = [resume for one in given if (resume := Resume.of(one))]
        if not resumes or any(samples is one for one in given):
            return io.NodeOutput(latent)
        return io.NodeOutput(latent | {"samples": reduce(Resume.joined, resumes).mark(samples)})


class AddGuard(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id=ADD_GUARD,
            category=CATEGORY,
            description="Checks a sampler that is given DDIM Inverse's latent. It is added by itself where needed.",
            inputs=[io.Model.Input("model")],
            outputs=[io.Model.Output()],
            is_dev_only=True,
        )

    @classmethod
    @checked
    def execute(cls, model: Any) -> io.NodeOutput:
        return io.NodeOutput(guarded(model))
