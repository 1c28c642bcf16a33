"""Each bundled workflow. A function's name is its file's."""

from collections.abc import Callable
from typing import Any

from graphs import Box, Node, Output, Outside, Subgraph, column, node, number, row
from method import Method, blueprint, preview

from dgpst.models.sources import DGPST_SOURCE, SD_SOURCE
from dgpst.settings import DEFAULTS, RANGES

TEMPLATES: list[Callable[[], Box]] = []
template = TEMPLATES.append
PAINT = (
    "Paint on **Content** in the mask editor to change only that area, or on **Reference** to take colours only from "
    "there."
)
INSTANT = "The first run downloads one small model (88 MB)."
LOADERS = (
    "**Models:** the editor lists any of the three that is missing. For where each comes from and goes, select "
    "**Load DGPST Weights** and press the info button above it."
)
DIFFUSION = f"{LOADERS} To find small faces, the first run also downloads a small one (88 MB)."
PICTURES = "Choose your pictures"
PICTURE, RESULT = (300, 380), 500
ASTRONAUT, HOPPER, TANGUY = "dgpst_astronaut.png", "dgpst_grace_hopper.jpg", "dgpst_pere_tanguy.webp"
SKETCH = "dgpst_grace_hopper_sketch.jpg"


def note(title: str, *paragraphs: str) -> Node:
    # Under Nodes 2.0, code is blue on grey.
    text = "\n\n".join([f"## {title}", *paragraphs]).replace("`", "**")
    return node("MarkdownNote", "Start here", (408, 330), text=text)


def portrait(title: str, file: str) -> Node:
    return node("DGPST_LoadPortrait", title, PICTURE, file=file)


def sockets(side: str, loader: Node) -> dict[str, Output]:
    return {side: loader[0], f"{side}_mask": loader[1], f"{side}_transparency": loader[2]}


def compare(before: Output, after: Output, height: int = 520) -> Node:
    made = node("ImageCompare", "Before and after", (RESULT, height), image_a=before, image_b=after)
    made.properties = {"dgpst_slider": True}
    return made


def result(name: str | Output, before: Output, after: Output) -> list[Node]:
    return [
        compare(before, after),
        node(
            "SaveImage",
            None,
            (RESULT, 270),
            images=after,
            filename_prefix=f"DGPST/{name}" if isinstance(name, str) else name,
        ),
    ]


def page(about: Node, pictures: Box, settings: Box, results: list[Node], models: Box | None = None) -> Box:
    """The steps of a first run, numbered from left to right."""
    shown = column(*results)
    steps = [(models, "Choose the models, once"), (pictures, PICTURES), (settings, "Adjust, and press Run")]
    for place, (box, words) in enumerate([step for step in (*steps, (shown, "Compare")) if step[0]], start=1):
        assert box
        box.heading = f"{place}. {words}"
    return row(column(about, *[models] if models else []), pictures, settings, shown)


def models() -> tuple[Box, dict[str, Output]]:
    def loader(kind: str, widget: str, folder: str, name: str, url: str) -> Node:
        made = node(kind, None, (380, 0), **{widget: name})
        made.properties = {"models": [{"name": name, "url": f"https://{url}", "directory": folder}]}
        return made

    sd, vit = "v1-5-pruned-emaonly.safetensors", "CLIP-ViT-H-14-laion2B-s32B-b79K.safetensors"
    vit_url = "huggingface.co/h94/IP-Adapter/resolve/main/models/image_encoder/model.safetensors"
    checkpoint = loader("CheckpointLoaderSimple", "ckpt_name", "checkpoints", sd, f"{SD_SOURCE}/resolve/main/{sd}")
    vision = loader("CLIPVisionLoader", "clip_name", "clip_vision", vit, vit_url)
    ours = loader("DGPST_Loader", "weights", "dgpst", "CelebA_default/latest_checkpoint.pth", DGPST_SOURCE)
    links = {"model": checkpoint[0], "clip": checkpoint[1], "vae": checkpoint[2], "clip_vision": vision[0]}
    return column(checkpoint, vision, ours), links | {"adapters": ours[0], "control_net": ours[1]}


def diffusion(kind: Subgraph | None = None, /, **inputs: Any) -> tuple[Node, Box]:
    loaders, links = models()
    return node(kind or blueprint(), None, (340, 0), **links, **inputs), loaders


def instant_transfer(title: str | None = None, /, **inputs: Any) -> Node:
    return node("DGPST_InstantTransfer", title, (320, 0), **inputs)


def pair(reference: str = HOPPER, content: str = ASTRONAUT) -> tuple[Node, Node, dict[str, Output]]:
    ours, theirs = portrait("Content", content), portrait("Reference", reference)
    return ours, theirs, sockets("content", ours) | sockets("reference", theirs)


def regions(title: str, loader: Node, part: str, selects: bool = True) -> Node:
    links = {"image": loader[0], "transparency": loader[2], "selection": loader[1] if selects else None}
    return node("DGPST_PortraitRegions", title, (280, 0), **links, **{"hair": False, part: True})


def sweep(word: str) -> list[Node]:
    values = [number(f"{word} {place}", value, 0, 1) for place, value in enumerate((0.3, 0.6, 1.0), start=1)]
    return [*values, node("CreateList", None, (260, 0), **{f"inputs.input{n}": one[0] for n, one in enumerate(values)})]


def video() -> Node:
    return node("LoadVideo", "Content", (300, 380), file="dgpst_astronaut_pan.mp4")


def styled_video(name: str, title: str | None, **inputs: Any) -> Node:
    return node("DGPST_InstantVideo", title, (380, 740), name=f"DGPST/{name}", **inputs)


def named_by(name: str, values: Output) -> Node:
    """For a sweep's files."""
    return node("StringFormat", "File names", (260, 0), f_string=f"DGPST/{name}-{{a:g}}", **{"values.a": values})


@template
def instant() -> Box:
    ours, theirs, links = pair()
    styled = instant_transfer(**links)
    about = note(
        "Instant portrait transfer",
        "Press **Run** to try it, then choose your own pictures. **Content** gets the colour and light of "
        "**Reference**: hair from hair, skin from skin, backdrop from backdrop. Size and detail stay.",
        "- `strength`, `colour` and `light` set how much.\n"
        "- `take` can be just the **grade**, or just the **makeup**.\n"
        "- `keep_complexion` keeps the person's own skin tone.\n"
        "- `medium` repaints with the reference's pencil or brush.\n"
        "- **To colourise** a grey photo or a drawing, set `light` to 0.",
        PAINT,
        INSTANT,
    )
    return page(about, column(ours, theirs), column(styled), result("instant", ours[0], styled[0]))


@template
def instant_medium() -> Box:
    ours, theirs, links = pair(TANGUY, HOPPER)
    styled = instant_transfer(**links, medium=1.0)
    about = note(
        "Photo to painting or drawing",
        "With `medium` at 1, **Content** is repainted with the marks of **Reference**: its strokes, pencil lines, "
        "paper or grain. Lower values let the photo show through.",
        "Marks keep their size beside the face, so a reference with a large, sharp face gives the finest. Set "
        "`colour` to 0, or `take` to **grade**, to keep the person's own colours.",
        PAINT,
        INSTANT,
    )
    return page(about, column(ours, theirs), column(styled), result("instant_medium", ours[0], styled[0]))


@template
def instant_drawing() -> Box:
    ours, theirs, links = pair(ASTRONAUT, SKETCH)
    styled = instant_transfer(**links, light=0.0)
    about = note(
        "Colour a drawing",
        "With `light` at 0, a drawing's skin, hair and clothes get a wash in the colours of **Reference**. Its lines "
        "stay as drawn, and the paper around the person stays bare. `strength` sets how deep the wash is.",
        "The same settings colourise a grey or sepia photo, backdrop and all.",
        PAINT,
        INSTANT,
    )
    return page(about, column(ours, theirs), column(styled), result("instant_drawing", ours[0], styled[0]))


@template
def instant_blend() -> Box:
    (ours, theirs, links), second = pair(), portrait("Second reference", TANGUY)
    first, other = instant_transfer(**links), instant_transfer(**links | sockets("reference", second))
    blend = node("ImageBlend", "Share of the second", (320, 0), image1=first[0], image2=other[0], blend_factor=0.5)
    how = "Set `blend_factor` from 0 (only the first reference) to 1 (only the second)."
    about, pictures = note("Blend two references", how, PAINT, INSTANT), row(ours, column(theirs, second))
    return page(about, pictures, column(first, other, blend), result("instant_blend", ours[0], blend[0]))


@template
def instant_regions() -> Box:
    (ours, theirs, links), second = pair(), portrait("Second reference", TANGUY)
    hair, lips = regions("First parts", ours, "hair"), regions("Second parts", ours, "lips")
    first = instant_transfer("From the reference", **links | {"content_mask": hair[0]})
    again = {"content": first[0], "content_mask": lips[0], "strength": 0.8}
    both = instant_transfer("From the second", **again, **sockets("reference", second))
    about = note(
        "Hair from one, lips from another",
        "Switch on what to change in **First parts** and **Second parts**. Each transfer has its own `strength`, and "
        "everything else stays exactly as it is. Chain more pairs for more parts.",
        "**What was found** shows each part in a colour. In a group it also numbers the people: set `person` to pick "
        "one. `feather` and `grow` adjust the mask's edge.",
        INSTANT,
    )
    found = node("PreviewImage", "What was found", (584, 420), images=hair[2])
    pictures, settings = column(ours, theirs, second), row(column(row(hair, lips), found), column(first, both))
    return page(about, pictures, settings, result("instant_regions", ours[0], both[0]))


@template
def instant_sweep() -> Box:
    (ours, theirs, links), strengths = pair(), sweep("Strength")
    styled = instant_transfer(**links, strength=strengths[-1][0])
    how = "Saves one picture for each **Strength**, from the untouched portrait (0) to the full look (1)."
    about, names = note("Strength sweep", how, PAINT, INSTANT), named_by("instant_sweep_strength", strengths[-1][0])
    return page(
        about, column(ours, theirs), row(column(*strengths, names), styled), result(names[0], ours[0], styled[0])
    )


@template
def instant_shoot() -> Box:
    look = portrait("Reference", TANGUY)
    links = sockets("reference", look)
    shoot = node("DGPST_InstantFolder", "Shoot", (380, 740), folder="dgpst_shoot", take="grade", **links)
    about = note(
        "One look for a whole shoot",
        "Put the shoot in a folder under `ComfyUI/input`, press R, and choose it in **Shoot**. Each result is saved in "
        "`output/DGPST` under its own name, with its size, colour profile and credit.",
        "`take` is **grade**, so each person keeps their own skin, hair and clothes. A new run skips what is up to "
        "date. The report names the pictures to check, and the last preview is a contact sheet.",
        INSTANT,
    )
    report = node("PreviewAny", "Report", (RESULT, 170), source=shoot[0])
    return page(about, column(look), column(shoot), [compare(shoot[1], shoot[2]), report])


@template
def instant_clip() -> Box:
    file, look = video(), portrait("Reference", HOPPER)
    styled = styled_video("instant_clip", None, video=file[0], **sockets("reference", look))
    how = (
        "The result is saved in `output/DGPST` with the video's own sound and timing, however long it is. Each shot "
        "gets one look, so colours do not flicker, and fades and flashes stay."
    )
    return page(note("A video", how, INSTANT), column(file, look), column(styled), [compare(styled[1], styled[2])])


@template
def instant_look() -> Box:
    ours, theirs, second = (
        portrait("Content", HOPPER),
        portrait("Reference", ASTRONAUT),
        portrait("Second reference", TANGUY),
    )
    first = node("DGPST_MakeLook", "The look", **sockets("reference", theirs))
    both = node(
        "DGPST_MakeLook",
        "With parts from the second",
        look=first[0],
        parts="background,clothes",
        **sockets("reference", second),
    )
    styled = instant_transfer(reference=both[0], **sockets("content", ours))
    saved = node("DGPST_SaveLook", look=both[0]), node("DGPST_SaveLUT", before=ours[0], after=styled[0])
    about = note(
        "Mix a look, and keep it",
        "Each **Make Look** adds a reference. With `parts` it lends only those, such as hair,lips; without, it is "
        "mixed with the others by `weight`.",
        "**Save Look** keeps the mix for **Load Look**, which goes into any `reference`. **Save LUT** writes the "
        "nearest .cube for an editor, and the report says what that loses.",
        PAINT,
        INSTANT,
    )
    report = node("PreviewAny", "Report", (320, 150), source=saved[1][0])
    settings = row(column(first, both, saved[0]), column(styled, saved[1], report))
    return page(about, row(ours, column(theirs, second)), settings, result("instant_look", ours[0], styled[0]))


@template
def dgpst_full_resolution() -> Box:
    ours, theirs, links = pair()
    styled, loaders = diffusion(**links)
    about = note(
        "Portrait style transfer by diffusion",
        "**Content** gets the look of **Reference**, at its own size and sharpness. To see or change the paper's "
        "steps, open the big node with the button in its title.",
        "- `gamma`: how much of the look, from 0 to 1.\n"
        "- `light`: at 0 only colours change, which **colourises** a grey photo.\n"
        "- `control_strength`: how closely outlines are kept.\n"
        "- `unwarped`, `medium`: for a sketch or painting; see **dgpst_cross_domain**.\n"
        "- `whole_frame`: a small face is otherwise worked on in close-up.\n"
        "- `preset`: `fast` takes about half the time.",
        PAINT,
        DIFFUSION,
    )
    return page(
        about, column(ours, theirs), column(styled), result("dgpst_full_resolution", ours[0], styled[0]), loaders
    )


@template
def dgpst_cross_domain() -> Box:
    ours, theirs, links = pair(SKETCH)
    styled, loaders = diffusion(**links, control_strength=0.4, unwarped=True, medium=1.0)
    about = note(
        "Photo to sketch, painting or cartoon",
        "Redraws a photo in another medium.",
        "- `unwarped` takes the style from the reference itself, so that its strokes are not blurred.\n"
        "- `medium` keeps the new strokes, at the portrait's own size. Lower it to let the photo show through.\n"
        "- `control_strength` is 0.4 for a sketch; use 0.9 for a painting or a cartoon.",
        PAINT,
        DIFFUSION,
    )
    return page(about, column(ours, theirs), column(styled), result("dgpst_cross_domain", ours[0], styled[0]), loaders)


@template
def dgpst_blend() -> Box:
    (ours, theirs, links), second = pair(), portrait("Second reference", TANGUY)
    links |= sockets("second_reference", second)
    styled, loaders = diffusion(blueprint(second_reference=True), **links, blend_factor=0.5)
    how = (
        "The two references are mixed hair with hair, skin with skin, and so on. Set `blend_factor` from 0 (only the "
        "first) to 1 (only the second)."
    )
    about, pictures = note("Blend two references", how, PAINT, DIFFUSION), row(ours, column(theirs, second))
    return page(about, pictures, column(styled), result("dgpst_blend", ours[0], styled[0]), loaders)


@template
def dgpst_regions() -> Box:
    ours, theirs, links = pair()
    chosen, found = regions("Content regions", ours, "hair"), regions("Reference regions", theirs, "hair", False)
    maps = {"content_mask": chosen[0], "content_regions": chosen[1], "reference_regions": found[1]}
    styled, loaders = diffusion(**links | maps)
    how = (
        "Switch on the parts to change in **Content regions**. Everything else stays exactly as it is. To take another "
        "part from another reference, run the result through again."
    )
    about, results = note("Only some parts", how, PAINT, DIFFUSION), result("dgpst_regions", ours[0], styled[0])
    return page(about, column(ours, theirs), row(chosen, found, styled), results, loaders)


@template
def dgpst_gamma_sweep() -> Box:
    (ours, theirs, links), gammas = pair(), sweep("Gamma")
    styled, loaders = diffusion(**links, gamma=gammas[-1][0])
    how = (
        "Saves one picture for each **Gamma**, from the portrait's own look (0) to the reference's (1). Only the "
        "sampling is repeated for each."
    )
    about, names = note("Gamma sweep", how, PAINT, DIFFUSION), named_by("dgpst_sweep_gamma", gammas[-1][0])
    settings, results = row(column(*gammas, names), styled), result(names[0], ours[0], styled[0])
    return page(about, column(ours, theirs), settings, results, loaders)


@template
def dgpst_lora_upscale() -> Box:
    ours, theirs, links = pair()
    outside = {name: Outside(name) for name in ("lora_name", "strength_model")}
    remix = blueprint(for_sampling=lambda model: node("LoraLoaderModelOnly", model=model, **outside))
    styled, loaders = diffusion(remix, **links, lora_name="your_sd15_lora.safetensors", strength_model=0.7, raw=True)
    name = "RealESRGAN_x4plus.safetensors"
    upscaler = node("UpscaleModelLoader", None, (380, 0), model_name=name)
    url = f"https://huggingface.co/Comfy-Org/Real-ESRGAN_repackaged/resolve/main/{name}"
    upscaler.properties = {"models": [{"name": name, "url": url, "directory": "upscale_models"}]}
    split = node("SplitImageWithAlpha", None, (240, 0), image=styled[0])
    larger = node("ImageUpscaleWithModel", None, (240, 0), upscale_model=upscaler[0], image=split[0])
    joined = node("JoinImageWithAlpha", "Keep transparency", (240, 0), image=larger[0], alpha=split[1])
    how = (
        "Choose any SD 1.5 LoRA from `models/loras` in `lora_name`, and any upscaler from `models/upscale_models`. "
        "The LoRA acts on the painting of the picture, and not on the matching."
    )
    about, results = (
        note("With a LoRA and an upscaler", how, PAINT, DIFFUSION),
        result("dgpst_lora_upscale", ours[0], joined[0]),
    )
    settings = row(styled, column(split, larger, joined))
    return page(about, column(ours, theirs), settings, results, column(*loaders.items, upscaler))


@template
def dgpst_clip() -> Box:
    file, look = video(), portrait("Reference", HOPPER)
    keyframe = node("DGPST_VideoFrame", "Keyframe", (340, 0), video=file[0])
    styled, loaders = diffusion(content=keyframe[0], **sockets("reference", look))
    spread = styled_video("dgpst_clip", "Spread over the video", video=file[0], reference=styled[0])
    how = (
        "Diffusion styles only the frame chosen in **Keyframe**. **Spread over the video** then gives every frame that "
        "look, without flicker, and saves the result with its sound."
    )
    about, results = note("A video from one keyframe", how, DIFFUSION), [compare(keyframe[0], styled[0], 420)]
    return page(about, column(file, look), row(column(keyframe, styled), spread), results, loaders)


@template
def dgpst_paper() -> Box:
    loaders, links = models()
    gamma = number("Gamma (style strength)", DEFAULTS.gamma, *RANGES["gamma"])
    steps = number("Sampling steps", DEFAULTS.sampling_steps, *RANGES["sampling_steps"])
    files = {"Content": ASTRONAUT, "Reference": HOPPER}
    ours, theirs = (node("LoadImage", title, (280, 320), image=file) for title, file in files.items())
    content, reference = (
        node("DGPST_WorkingSize", f"Working Size ({side})", (280, 0), image=one[0], transparency=one[1])
        for side, one in (("content", ours), ("reference", theirs))
    )
    method = Method(links | {"gamma": gamma[0], "sampling_steps": steps[0]}, content[0], "centre_crop")
    warp = method.warp(reference[0])
    groups, decoded = method.sample(warp[0], method.speed[0], reference=warp[0])
    links = {"styled": decoded, "original": ours[0], "transparency": ours[1]}
    kept = node("DGPST_Finish", "Keep what is not painted", raw=True, **links)
    saved = node("SaveImage", None, (440, 440), images=kept[0], filename_prefix="DGPST/dgpst_paper")
    about = note(
        "DGPST, as in the paper",
        "The method of *Domain Generalizable Portrait Style Transfer* (ICCV 2025), step by step, with the authors' "
        "settings. The result has the working `size`. For your picture's own size, open **dgpst_full_resolution**.",
        "Keep the sampler's `add_noise` off and its `cfg` at 1. For half the wait, set **DGPST Speed** to `fast`.",
        PAINT,
        LOADERS,
    )
    return column(
        row(
            about,
            row(loaders, column(method.speed, method.prompt), heading="Models"),
            row(column(ours, content), column(theirs, reference), heading="Pictures"),
            row(warp, preview(warp[0]), heading="Match and warp"),
        ),
        row(column(gamma, steps, heading="Settings"), *groups, row(kept, saved, heading="Result")),
    )
