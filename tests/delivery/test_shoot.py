import hashlib
import io
from threading import Event

import pytest
import torch
from PIL import Image
from PIL.PngImagePlugin import putchunk

from dgpst import InputError, read_picture, style_folder, write_picture
from dgpst.cli import engines, main
from dgpst.delivery import shoot as delivery
from dgpst.delivery.doubts import doubts
from dgpst.delivery.shoot import Delivery
from dgpst.files.jobs import Job, outputs, plan
from dgpst.files.ownership import mark_of
from dgpst.imaging.images import resize
from dgpst.instant.transfer import Styled

from support import cie76, exemplar_mask

NAMES = ["a.jpg", "b.png", "c.tif", "d.webp"]


@pytest.fixture
def shoot(tmp_path):
    for number, name in enumerate(NAMES):
        write_picture(tmp_path / "in" / name, torch.full((1, 3, 12, 16), 0.2 * number))
    return tmp_path / "in"


def run(shoot, recipe=1, **options):
    """The names of the pictures that were worked on, and the report."""
    made, jobs = [], plan(shoot, None, shoot.with_name("out"), **options)

    def style(job, picture):
        made.append(job.content.name)
        return Styled(1 - picture.pixels)

    return made, Delivery(style, lambda _: recipe, None).run(jobs, review=True)


def test_the_same_format_is_the_nearest_that_can_be_written(tmp_path):
    made = outputs([tmp_path / name for name in ("a.JPG", "b.jfif", "c.heic")], tmp_path, "same")
    assert [path.name for path in made] == ["a.JPG", "b.jpg", "c.png"]


@pytest.mark.parametrize(
    ("format", "kinds"), [("jpg", ["JPEG"] * 4), ("tif", ["TIFF"] * 4), ("same", ["JPEG", "PNG", "TIFF", "WEBP"])]
)
def test_each_format_is_read_by_others_and_known_again_until_it_is_edited(shoot, format, kinds):
    outs = [one.job.out for one in run(shoot, format=format)[1].outcomes]
    assert [Image.open(path).format for path in outs] == kinds and all(Image.open(path).load() for path in outs)
    assert read_picture(outs[3]).pixels.mean() == pytest.approx(0.4, abs=0.01) and run(shoot, format=format)[0] == []
    for path in outs:
        data = path.read_bytes()
        path.write_bytes(data[:40] + bytes([data[40] ^ 1]) + data[41:])
    with pytest.raises(InputError, match=r"and 3 more.*not an untouched result"):
        run(shoot, format=format)


def test_a_rerun_makes_only_what_is_missing_or_has_changed(shoot):
    made, first = run(shoot)
    [sheet] = first.sheets
    assert made == NAMES and Image.open(sheet).width > 2000
    written = sheet.stat().st_mtime_ns
    made, second = run(shoot)
    assert made == [] and "4 of them were up to date" in str(second) and sheet.stat().st_mtime_ns == written
    write_picture(shoot / "b.png", torch.ones(1, 3, 12, 16))
    (shoot.with_name("out") / "d.png").unlink()
    assert run(shoot)[0] == ["b.png", "d.webp"] and sheet.stat().st_mtime_ns > written
    assert run(shoot, recipe=2)[0] == NAMES
    sheet.write_bytes(b"my own")
    assert "left as it is" in str(run(shoot)[1]) and sheet.read_bytes() == b"my own"


def test_the_next_is_read_and_the_last_is_written_during_the_work_and_faults_keep_their_places(shoot, monkeypatch):
    (shoot / "b.png").write_bytes(b"no picture")
    jobs, working, read, write = plan(shoot, None, shoot.with_name("out")), Event(), Event(), Job.write

    def reading(path):
        if path.name == "d.webp":
            read.set()
        return read_picture(path)

    def writing(job, *given, **options):
        if job.content.name == "c.tif":
            assert working.wait(30)
            raise InputError("The disk is full.")
        write(job, *given, **options)

    def style(job, picture):
        assert job.content.name != "c.tif" or read.wait(30)
        if job.content.name == "d.webp":
            working.set()
        return Styled(picture.pixels)

    monkeypatch.setattr(delivery, "read_picture", reading)
    monkeypatch.setattr(Job, "write", writing)
    outcomes = Delivery(style, None, None).run(jobs, review=True).outcomes
    assert [one.job for one in outcomes] == jobs and "disk is full" in outcomes[2].failure
    assert [one.job.out.exists() for one in outcomes] == [not one.failure for one in outcomes] == [1, 0, 0, 1]


def test_the_command_refuses_before_it_loads_a_model(shoot, monkeypatch, capsys):
    monkeypatch.setattr(engines.InstantEngine, "load", lambda *_: pytest.fail("a model was loaded"))
    monkeypatch.chdir(shoot)
    (shoot / "bad.png").write_bytes(b"no picture")
    write_picture("clear.png", torch.full((1, 4, 8, 8), 0.5))
    for words, said in {
        "bad.png b.png -o o.png": "damaged",
        "b.png bad.png -o o.png": "damaged",
        "clear.png b.png -o o.jpg": "transparency",
        "b.png c.tif -o o.png --mask a.jpg": "selects nothing",
    }.items():
        assert main(["transfer", *words.split()]) == 1 and said in capsys.readouterr().err


def test_a_result_with_the_first_mark_is_still_ours(tmp_path):
    write_picture(path := tmp_path / "a.png", torch.zeros(1, 3, 2, 2))
    data, chunk = path.read_bytes(), io.BytesIO()
    putchunk(chunk, b"tEXt", f"dgpst\0{1} picture {hashlib.sha256(data[:-12]).hexdigest()}".encode())
    path.write_bytes(data[:-12] + chunk.getvalue() + data[-12:])
    assert mark_of(path, "picture") and not mark_of(path, "mask")


@pytest.mark.slow
class TestWithTheEngine:
    @pytest.fixture
    def folder(self, tmp_path, astronaut, hopper, engine, monkeypatch):
        monkeypatch.setattr(engines.Models, "instant", engine)
        monkeypatch.chdir(tmp_path)
        write_picture("in/anna.jpg", astronaut[..., :288, 80:368])
        write_picture("in/wall.png", resize(astronaut[..., :90, 300:350], (96, 96)))
        write_picture("look.png", hopper)

    def test_the_command_sweeps_names_what_to_check_and_skips(self, folder, engine, tmp_path, capsys):
        words = ["transfer", "in", "look.png", "-o", "out", "--format=same", "--strength=0.5,1"]
        assert main(words) == 0 and main(words) == 0
        said = capsys.readouterr()
        assert said.out.count("is up to date") == 4 and said.err.count("Check wall_strength-1.png: no face") == 2
        assert "Check anna" not in said.err and (tmp_path / "out/review/contact-sheet-1.jpg").exists()
        own, half, full = (
            read_picture(x).pixels for x in ("in/anna.jpg", "out/anna_strength-0.5.jpg", "out/anna_strength-1.jpg")
        )
        assert cie76(half, own).mean() / cie76(full, own).mean() == pytest.approx(0.5, abs=0.05)
        assert main([*words, "--light=0"]) == 0 and "up to date" not in capsys.readouterr().out

    def test_the_api_makes_all_anew_for_another_look(self, folder, engine, hopper):
        kept = [
            style_folder(engine, "in", look, "out").outcomes[0].was_up_to_date
            for look in (hopper, "look.png", 1 - hopper)
        ]
        assert kept == [False, True, False]

    def test_a_change_beyond_what_the_picture_holds_is_doubted(self, engine, astronaut):
        hair, behind = (exemplar_mask("astronaut", astronaut, name) for name in ("hair", "background"))
        seen = engine.analyse(astronaut)
        assert doubts(seen, astronaut.lerp(1 - astronaut, behind)) == ()
        black = engine.analyse(astronaut * (1 - hair), regions=seen.regions)
        assert doubts(black, astronaut) == ("clipped",)
        melted = engine.analyse(0.3 + 0.03 * astronaut, regions=seen.regions)
        assert doubts(melted, (0.3 + 0.03 * astronaut).lerp(torch.ones(1), behind)) == ("outline",)
