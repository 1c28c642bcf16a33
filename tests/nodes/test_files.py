"""Load Portrait and the folder node, in the real ComfyUI."""

import sys
from functools import partial
from pathlib import Path

import pytest
import pyvips
import torch
from PIL import Image

from dgpst import read_picture, write_picture
from dgpst.imaging.images import resize

from support import bchw, bhwc, cie76
from support.server import write_frames


@pytest.fixture
def folders(node, tmp_path, monkeypatch):
    import folder_paths

    for name in ("input", "output", "temp"):
        (tmp_path / name).mkdir()
        monkeypatch.setattr(folder_paths, f"{name}_directory", str(tmp_path / name))
    return tmp_path / "input", tmp_path / "output"


@pytest.fixture(scope="module")
def small(astronaut):
    return (resize(astronaut[..., :384], (64, 48)) * 255).round() / 255


def save_sideways(path, picture):
    exif = Image.Exif()
    exif[0x0112], exif[315] = 6, "A. Name"
    turned = (picture.rot90(1, (2, 3))[0].movedim(0, -1) * 255).round().byte().numpy()
    wide = pyvips.Image.new_from_array(turned, interpretation="srgb").icc_transform("p3", input_profile="srgb")
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(wide.numpy()).save(path, exif=exif, icc_profile=wide.get("icc-profile-data"))


class TestLoadPortrait:
    def test_it_is_upright_in_srgb_with_everything_selected(self, node, folders, small):
        save_sideways(folders[0] / "a.png", small)
        image, selection, transparency = node("DGPST_LoadPortrait", file="a.png")
        assert cie76(bchw(image), small).mean() < 0.5 and selection.min() == 1 and transparency.max() == 0

    def test_a_painting_follows_a_turn_and_brings_its_strokes_but_not_to_another_picture(self, node, folders, small):
        write_picture(folders[0] / "a.png", small)
        write_picture(folders[0] / "other.png", 1 - small)
        turned, top = small.rot90(1, (2, 3)), (torch.arange(48) < 10).float()[:, None].expand(1, 1, 48, 64)
        for layer in ("painted-masked", "mask"):
            write_picture(folders[0] / f"clipspace-{layer}-1.png", torch.cat([turned, 1 - 0.7 * top], dim=1))
        write_picture(folders[0] / "clipspace-paint-1.png", top.flip(2).expand(1, 4, -1, -1))
        painting = "clipspace-painted-masked-1.png [input]"
        image, selection, transparency = node("DGPST_LoadPortrait", file="a.png", image=painting)
        assert torch.equal(bchw(image), torch.maximum(turned, top.flip(2))) and transparency.max() == 0
        torch.testing.assert_close(selection, top[0], atol=0.01, rtol=0)
        assert torch.equal(node("DGPST_LoadPortrait", file=painting)[1], selection)
        pasted = node("DGPST_LoadPortrait", file="a.png", image="other.png")[0]
        torch.testing.assert_close(bchw(pasted), 1 - small)
        with pytest.raises(ValueError, match="made on another picture"):
            node("DGPST_LoadPortrait", file="other.png", image=painting)

    def test_without_libvips_it_says_what_to_install(self, node, pack, monkeypatch):
        monkeypatch.setitem(sys.modules, "pyvips", None)
        ours = pack("host").__name__.removesuffix(".nodes.host")
        monkeypatch.delitem(sys.modules, f"{ours}.dgpst.files.reading", raising=False)
        with pytest.raises(ValueError, match=r"needs pyvips.*requirements\.txt"):
            node("DGPST_LoadPortrait", file="a.png")


class TestFolder:
    @pytest.fixture
    def run(self, node, folders, hopper):
        return lambda **options: node("DGPST_InstantFolder", reference=bhwc(hopper), **{"folder": "shoot"} | options)

    @pytest.mark.slow
    def test_each_is_the_commands_result_under_its_own_name_past_a_damaged_file(
        self, run, folders, small, engine, hopper
    ):
        shoot, out = folders[0] / "shoot", folders[1] / "DGPST/shoot"
        save_sideways(shoot / "é 1.png", small)
        write_picture(shoot / "b.tif", torch.cat([small, small[:, :1].round()], dim=1))
        write_picture(shoot / "c.png", small[:, 1:2], 16)
        for name in ("a.jpg", "._b.tif", "d.CR3"):
            (shoot / name).write_text("not a picture")
        with pytest.raises(ValueError, match=r"(?s)3 of 4 pictures were saved.*a\.jpg is damaged.*Passed over.*d\.CR3"):
            run()
        assert sorted(path.name for path in out.iterdir()) == ["b.png", "c.png", "review", "é 1.png"]
        for name in ("b.tif", "c.png", "é 1.png"):
            found, source = read_picture((out / name).with_suffix(".png")), read_picture(shoot / name)
            assert (found.bits, found.pixels.shape) == (source.bits, source.pixels.shape)
            assert cie76(found.pixels, engine.transfer(source, hopper)).mean() < 1
        assert Image.open(out / "é 1.png").getexif()[315] == "A. Name"

    def test_a_picture_that_lacks_the_chosen_person_is_named(self, run, folders, small):
        write_picture(folders[0] / "shoot/a.png", small)
        with pytest.raises(ValueError, match=r"(?s)0 of 1 pictures.*no person 9 in .*a\.png"):
            run(person=9)
        with pytest.raises(ValueError, match="no person 9 in the reference"):
            run(reference_person=9)

    def test_cancel_keeps_what_is_finished(self, run, folders, small, monkeypatch):
        import comfy.model_management as memory
        import comfy.utils

        def cancel(done, total, preview, **_):
            assert (done, total, preview) == (1, 2, None)
            raise memory.InterruptProcessingException

        for name in "ab":
            write_picture(folders[0] / f"shoot/{name}.png", small)
        monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", cancel)
        with pytest.raises(memory.InterruptProcessingException):
            run()
        assert [path.name for path in (folders[1] / "DGPST/shoot").iterdir()] == ["a.png"]

    def test_a_users_file_is_replaced_only_when_asked(self, run, folders, small):
        write_picture(folders[0] / "shoot/a.png", small)
        write_picture(folders[1] / "shoot/a.png", small * 0)
        with pytest.raises(ValueError, match="switch on overwrite"):
            run(save_in="")
        assert "1 of 1" in run(save_in="", overwrite=True, strength=0.0)[0]
        assert "1 of them were up to date" in run(save_in="", strength=0.0)[0]

    def test_neither_node_leaves_comfyuis_folders(self, node, run, folders, small, tmp_path):
        write_picture(tmp_path / "private/a.png", small)
        (folders[0] / "shoot").mkdir()
        (folders[0] / "shoot/a.png").symlink_to(tmp_path / "private/a.png")
        for attempt in (
            lambda: run(folder="../private"),
            lambda: run(save_in="../private"),
            lambda: run(save_in=str(tmp_path)),
            lambda: run(),
            lambda: node("DGPST_LoadPortrait", file=str(tmp_path / "private/a.png")),
            lambda: node("DGPST_LoadPortrait", file="shoot/a.png"),
        ):
            with pytest.raises(ValueError, match="is outside ComfyUI's"):
                attempt()
        assert not list(Path(folders[1]).rglob("*.png"))


class TestKeeping:
    def test_a_saved_look_is_offered_and_stands_in_for_its_reference(self, node, pack, folders, small, hopper):
        look = node("DGPST_MakeLook", reference=bhwc(hopper))
        reports = [node("DGPST_SaveLook", look=look) for _ in range(2)]
        first, second = pack("host.folders").looks()
        assert reports[0] != reports[1] and first != second
        loaded, picture, _ = node("DGPST_LoadLook", file=first)
        transfer = partial(node, "DGPST_InstantTransfer", content=bhwc(small))
        assert torch.equal(bchw(picture), hopper)
        assert torch.equal(transfer(reference=loaded), transfer(reference=bhwc(hopper)))

    def test_nothing_is_saved_outside_the_output_folder(self, node, folders, small):
        with pytest.raises(ValueError, match="output folder"):
            node("DGPST_SaveLUT", before=bhwc(small), after=bhwc(1 - small), name="../input/lut")
        assert not any(folders[0].iterdir())

    def test_a_video_that_was_trimmed_in_the_graph_is_not_taken_for_the_whole(self, node, folders, small):
        from comfy_api.latest import InputImpl

        write_frames(path := folders[0] / "a.mp4", torch.cat([small, 1 - small]))
        whole = InputImpl.VideoFromFile(str(path))
        assert cie76(bchw(node("DGPST_VideoFrame", video=whole, seconds=0.05)), 1 - small).mean() < 5
        with pytest.raises(ValueError, match="whole video file"):
            node("DGPST_VideoFrame", video=whole.as_trimmed(0.05, 0.1, False))
