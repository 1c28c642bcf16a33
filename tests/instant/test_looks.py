"""Saved and mixed looks, on the real DINOv2."""

import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from dgpst import Amounts, InputError, Look, read_picture, write_picture
from dgpst.cli import engines, main
from dgpst.files.jobs import plan
from dgpst.imaging.colour import from_lab, to_lab

from support import cie76, exemplar_mask, mean_lab
from support.locations import ROOT

HEAD = (..., slice(0, 288), slice(80, 368))


@pytest.fixture(scope="module")
def head(astronaut):
    return astronaut[HEAD]


@pytest.fixture(scope="module")
def part(astronaut):
    return lambda *parts: exemplar_mask("astronaut", astronaut, *parts)[HEAD]


@pytest.fixture(scope="module")
def tinted(head, part):
    """The same portrait with redder hair and backdrop, and with bluer."""
    where = part("hair", "background", "lips")
    return [from_lab(to_lab(head) + where * torch.tensor(lab).view(3, 1, 1)) for lab in ((-15, 25, 0), (-15, 0, -35))]


@pytest.mark.slow
class TestTransfer:
    def test_a_saved_look_gives_its_references_result_without_the_file(
        self, engine, head, tanguy, tmp_path, monkeypatch
    ):
        monkeypatch.setattr(engines.Models, "instant", engine)
        mask = (torch.arange(tanguy.shape[2]) < 400).float()[:, None].expand_as(tanguy[:, :1])
        content, reference, lends, look, out = (tmp_path / x for x in ("c.png", "r.png", "m.png", "a.look", "o.png"))
        for path, pixels in ((content, head), (reference, tanguy), (lends, mask)):
            write_picture(path, pixels)
        expected = engine.transfer(content, reference, Amounts(medium=0.5), reference_mask=lends)
        assert main(["look", str(reference), "--reference-mask", str(lends), "-o", str(look)]) == 0
        reference.unlink(), lends.unlink()
        assert torch.equal(engine.transfer(content, look, Amounts(medium=0.5)), expected)
        assert main(["transfer", str(content), str(look), "-o", str(out), "--medium=0.5"]) == 0
        assert (read_picture(out).pixels - expected).abs().max() < 1 / 255
        assert tmp_path / "tries/a.png" in [job.out for job in plan(content, tmp_path, tmp_path / "tries")]

    def test_each_part_comes_from_its_own_reference_and_weights_mix(self, engine, head, part, tinted):
        red, blue = tinted
        from_red, from_blue = (engine.transfer(head, one) for one in tinted)
        parted = engine.transfer(head, Look.of(red) + Look.of(blue, parts="hair"))
        mixed = engine.transfer(head, Look.of(red, weight=3) + Look.of(blue))
        for name, share in (("hair", 1), ("background", 0), ("lips", 0)):
            ours, theirs, found, blend = (mean_lab(x, part(name)) for x in (from_red, from_blue, parted, mixed))
            assert (found - ours.lerp(theirs, share)).norm() < 0.15 * (ours - theirs).norm(), name
            assert (blend - ours.lerp(theirs, 0.25)).norm() < 0.15 * (ours - theirs).norm(), name

    def test_what_no_reference_lends_stays(self, engine, head, part, tinted):
        moved = cie76(engine.transfer(head, Look.of(tinted[1], parts=["lips"])), head)[None]
        assert moved[part("lips") == 1].mean() > 10 and moved[part("hair", "background", "clothes") == 1].max() < 0.1
        with pytest.raises(InputError, match="lends none"):
            engine.transfer(head, Look.of(tinted[1], parts="hair"), take="makeup")


class TestTheFile:
    def test_holds_deep_pixels_and_settings_but_no_hidden_colours(self, tmp_path):
        pixels = (torch.rand(1, 4, 9, 7, generator=torch.Generator().manual_seed(0)) * 65535).round() / 65535
        pixels[:, 3], pixels[:, 3, :4] = 1, 0
        (Look.of(pixels, weight=2, person=3) + Look.of(pixels[:, :3], parts="hair, Lips")).save(tmp_path / "a.look")
        first, second = Look.load(tmp_path / "a.look").references
        assert (first.weight, first.person, first.parts, second.parts) == (2, 3, (), ("hair", "lips"))
        assert torch.equal(second.pixels, pixels[:, :3]) and (first.pixels[0, :3, :4] - 0.5).abs().max() < 1e-4
        with safe_open(tmp_path / "a.look", "pt") as file:
            assert json.loads(file.metadata()["look"])["version"] == 1

    def test_of_format_1_opens_whole(self):
        first, second = Look.load(ROOT / "tests/support/format-1.look").references
        assert (first.weight, first.person, second.parts) == (2, 1, ("hair",))
        assert first.pixels.shape == (1, 3, 4, 6) and first.mask.sum() == 12
        assert torch.equal(second.pixels, torch.full((1, 3, 2, 2), 1000) / 65535)

    def test_that_is_damaged_or_newer_is_refused_by_name(self, tmp_path):
        (path := tmp_path / "a.look").write_bytes(b"not a look")
        with pytest.raises(InputError, match=r"a\.look is damaged"):
            Look.load(path)
        for text, message in (
            (None, "damaged"),
            ('{"version": 2}', "newer"),
            ('{"version": 1, "references": []}', "damaged"),
        ):
            save_file({"x": torch.zeros(1, dtype=torch.uint8)}, path, text and {"look": text})
            with pytest.raises(InputError, match=message):
                Look.load(path)

    @pytest.mark.parametrize(
        ("words", "message"),
        [
            (["a.png", "-o", "a.png"], "end it in .look"),
            (["a.png", "a.png", "--weights=1", "-o", "a.look"], "1 weights for 2"),
            (["a.png", "--weights=0", "-o", "a.look"], "weight of 0"),
            (["--part=nose=a.png", "-o", "a.look"], "'nose' cannot be lent"),
            (["-o", "a.look"], "Give a reference"),
        ],
    )
    def test_the_command_refuses(self, tmp_path, monkeypatch, capsys, words, message):
        monkeypatch.chdir(tmp_path)
        write_picture("a.png", torch.rand(1, 3, 4, 4))
        assert main(["look", *words]) == 1 and message in capsys.readouterr().err
        assert [path.name for path in tmp_path.iterdir()] == ["a.png"]
