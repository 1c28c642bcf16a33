"""The paper's method as nodes, and the blueprint around it."""

from collections.abc import Callable
from typing import Any

from graphs import Box, Node, Output, Outside, Subgraph, column, node, row

from dgpst.settings import DEFAULTS

NAME = "DGPST Portrait Style Transfer"
DESCRIPTION = (
    "Gives a portrait the look of a reference by diffusion, at the portrait's own size. Connect two Load Portrait "
    "nodes, an SD 1.5 checkpoint, CLIP ViT-H/14 and Load DGPST Weights. Open it to change the paper's five steps."
)
PICTURES = [f"{side}{socket}" for side in ("content", "reference") for socket in ("", "_mask", "_transparency")]
MODELS = ["model", "clip", "vae", "clip_vision", "adapters", "control_net"]
CONTROLS = [
    "gamma",
    "light",
    "control_strength",
    "unwarped",
    "raw",
    "whole_frame",
    "preset",
    "sampling_steps",
    "size",
    "medium",
]
Link = Output | Outside


class Method:
    """The steps, from pictures at the working size. `given` has the MODELS, gamma, and any other of the CONTROLS."""

    def __init__(self, given: dict[str, Any], content: Link, framing: str) -> None:
        self.given, self.content, self.framing = given, content, framing
        self.speed = node("DGPST_Speed", model=given["model"], vae=given["vae"], preset=given.get("preset"))
        self.prompt = node("CLIPTextEncode", "Prompt", (300, 100), clip=given["clip"], text=DEFAULTS.prompt)
        self.shared = {"clip_vision": given["clip_vision"], "adapters": given["adapters"], "framing": framing}

    def warp(self, reference: Link, **masks: Link) -> Node:
        models = {"model": self.speed[0], "vae": self.speed[1], "conditioning": self.prompt[0], **self.shared}
        pictures = {"content": self.content, "reference": reference, **masks}
        return node("DGPST_SemanticWarp", None, (320, 0), features="diffusion", **pictures, **models)

    def sample(self, warped: Link, model: Link, **look: Link) -> tuple[list[Box], Output]:
        """The groups after the warp, and the decoded picture."""
        given, text, vae = self.given, self.prompt[0], self.speed[1]
        inverse = {"model": self.speed[0], "conditioning": text, "sampling_steps": given["sampling_steps"]}
        clean = [node("VAEEncode", None, (160, 0), pixels=pixels, vae=vae) for pixels in (self.content, warped)]
        both = node("DGPST_DDIMInverse", None, (260, 0), latent=clean[0][0], second_latent=clean[1][0], **inverse)
        start = node("DGPST_LatentInit", None, (260, 0), content=both[0], reference=both[2], gamma=given["gamma"])
        hint = {"control_net": given["control_net"], "image": self.content, "strength": given.get("control_strength")}
        haar = node("DGPST_HaarControlNetApply", None, (330, 0), positive=text, negative=text, **hint)
        style = node(
            "DGPST_StyleAdapter", model=model, content=self.content, gamma=given["gamma"], **self.shared | look
        )
        euler = node("KSamplerSelect", None, (260, 0), sampler_name="euler")
        settings = {"add_noise": False, "noise_seed": 0, "control_after_generate": "fixed", "cfg": 1}
        links = {"positive": haar[0], "negative": haar[1], "sigmas": both[1], "latent_image": start[0]}
        sampler = node("SamplerCustom", None, (260, 0), model=style[0], sampler=euler[0], **links, **settings)
        decoded = node("VAEDecode", None, (260, 0), samples=sampler[0], vae=vae)
        inversions = row(column(*clean), column(both, start))
        return [
            row(inversions, heading="Starting latent"),
            column(haar, style, heading="Structure and style"),
            column(euler, sampler, decoded, heading="Sample"),
        ], decoded[0]


def preview(warped: Link) -> Node:
    return node("PreviewImage", "Warped reference", (240, 220), images=warped)


def _prepared(side: str, whole_frame: Output) -> tuple[Node, Node]:
    """A picture's crop, and that at the working size."""
    sockets = {"image": "", "selection": "_mask", "transparency": "_transparency", "regions": "_regions"}
    links = {socket: Outside(side + ending) for socket, ending in sockets.items()}
    settings = {"whole_frame": whole_frame, "largest_person": side != "content"}
    crop = node("DGPST_CloseUp", f"Close-Up ({side.replace('_', ' ')})", **settings, **links)
    return crop, node(
        "DGPST_WorkingSize",
        f"Working Size ({side.replace('_', ' ')})",
        image=crop[0],
        transparency=crop[2],
        size=Outside("size"),
    )


def blueprint(second_reference: bool = False, for_sampling: Callable[[Link], Node] | None = None) -> Subgraph:
    """With options, a remix for one template: two references blended, or a node that changes the sampler's model."""
    sides = ["content", "reference", *["second_reference"] * second_reference]
    asked = node("PrimitiveBoolean", "Whole frame", value=Outside("whole_frame"))
    strokes = node("PrimitiveBoolean", "Raw: strokes would end at a crop", value=Outside("raw"))
    reasons = {"values.a": asked[0], "values.b": strokes[0], "values.c": Outside("medium")}
    whole_frame = node("ComfyMathExpression", "No close-up", expression="a or b or c", **reasons)
    (ours, content), *references = prepared = [_prepared(side, whole_frame[2]) for side in sides]
    method = Method({name: Outside(name) for name in MODELS + CONTROLS}, content[0], "whole")
    masks = {"content_mask": ours[1], "content_regions": ours[3]}
    guides = [
        method.warp(sized[0], reference_mask=crop[1], reference_regions=crop[3], **masks) for crop, sized in references
    ]
    if second_reference:
        blend = {"image1": guides[0][0], "image2": guides[1][0], "blend_factor": Outside("blend_factor")}
        guides.append(node("ImageBlend", "Share of the second", **blend))
    warped, (theirs, reference) = guides[-1][0], references[0]
    everything = node("SolidMask", "All of the warp", value=1.0, width=8, height=8)
    look, lends = (
        node("ComfySwitchNode", title, switch=Outside("unwarped"), on_false=usual, on_true=unwarped)
        for title, usual, unwarped in (("Style from", warped, reference[0]), ("Its mask", everything[0], theirs[1]))
    )
    patches = [for_sampling(method.speed[0])] if for_sampling else []
    groups, decoded = method.sample(warped, (method.speed, *patches)[-1][0], reference=look[0], reference_mask=lends[0])
    original = {"original": "content", "mask": "content_mask", "transparency": "content_transparency"}
    links = {socket: Outside(name) for socket, name in (original | {"light": "light", "raw": "raw"}).items()}
    finish = node("DGPST_Finish", styled=decoded, close_up=ours[4], medium=Outside("medium"), **links)
    layout = column(
        row(
            column(method.speed, method.prompt, *patches, heading="Models"),
            row(column(asked, strokes, whole_frame), column(*(row(*pair) for pair in prepared)), heading="Pictures"),
            row(*guides[:2], column(*guides[2:], preview(warped)), heading="Match and warp"),
        ),
        row(
            groups[0],
            column(everything, look, lends, heading="Warped or not"),
            *groups[1:],
            row(finish, heading="Finish"),
        ),
    )
    pictures = [*PICTURES, *(f"second_{name}" for name in PICTURES[3:] if second_reference)]
    extras = [
        value.name for one in (*guides[2:], *patches) for value in one.inputs.values() if isinstance(value, Outside)
    ]
    name = NAME + " (two references)" * second_reference + " (with a LoRA)" * bool(patches)
    inputs = [*pictures, *(f"{side}_regions" for side in sides), *MODELS, *extras, *CONTROLS]
    return Subgraph(name, DESCRIPTION, inputs, finish[0], layout)
