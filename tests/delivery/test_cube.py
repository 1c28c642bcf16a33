from fractions import Fraction

import av
import pytest
import torch

from dgpst import InputError, write_cube
from dgpst.imaging.images import resize

from support import cie76


def through_ffmpeg(image, path):
    frame = av.VideoFrame.from_ndarray((image[0].movedim(0, -1) * 255).round().byte().contiguous().numpy(), "rgb24")
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format="rgb24", time_base=Fraction(1))
    graph.link_nodes(source, graph.add("lut3d", file=path.name), graph.add("buffersink")).configure()
    graph.push(frame)
    return torch.from_numpy(graph.pull().to_ndarray(format="rgb24"))[None].movedim(-1, 1) / 255


def graded(image):
    return (image ** torch.tensor([0.8, 1.0, 1.3]).view(3, 1, 1)).lerp(image.mean(1, keepdim=True), 0.3) * 0.9 + 0.05


@pytest.fixture(autouse=True)
def _there(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_ffmpeg_gives_the_grade_back_and_colours_that_the_picture_lacks_are_smooth(astronaut, hopper, tmp_path):
    loss = write_cube(path := tmp_path / "a.cube", astronaut, graded(astronaut))
    assert cie76(through_ffmpeg(astronaut, path), graded(astronaut)).mean() < 0.6 and loss.missed < 0.4
    assert cie76(through_ffmpeg(hopper, path), graded(hopper)).mean() < 2
    header, *lines = path.read_text().splitlines()
    table = torch.tensor([[float(x) for x in line.split()] for line in lines]).view(33, 33, 33, 3)
    assert header == "LUT_3D_SIZE 33" and table[0, 0, -1].argmax() == 0 and 0 <= table.min() <= table.max() <= 1
    assert max(table.diff(2, dim=axis).abs().max() for axis in range(3)) < 0.04


def test_it_reports_what_only_a_place_could_tell(astronaut, tmp_path):
    twins = resize(astronaut, (128, 128)).repeat(1, 1, 1, 2)
    after = torch.cat([twins[..., :128], graded(twins[..., 128:])], dim=3)
    loss = write_cube(path := tmp_path / "a.cube", twins, after)
    assert loss.missed == pytest.approx(float(cie76(through_ffmpeg(twins, path), after).mean()), rel=0.1)
    assert loss.missed > 0.8 * loss.change and f"{loss.missed:.1f} colour units" in str(loss)


def test_a_faint_tint_that_only_happens_to_go_with_the_change_is_not_blown_up(tmp_path):
    across = torch.linspace(-1, 1, 256).expand(1, 1, 256, 256)
    blocks = torch.randn(1, 1, 32, 32, generator=torch.Generator().manual_seed(0)).repeat_interleave(8, 2)
    wall = 0.6 + torch.tensor([0.004, 0, -0.004]).view(3, 1, 1) * (across + blocks.repeat_interleave(8, 3))
    write_cube(path := tmp_path / "a.cube", wall, wall + 0.15 * across)
    before, after = (cie76(x[..., 8:, :], x[..., :-8, :]).mean() for x in (wall, through_ffmpeg(wall, path)))
    assert after < 1.5 * before


def test_another_name_is_refused(astronaut, tmp_path):
    with pytest.raises(InputError, match=r"end it in \.cube"):
        write_cube(tmp_path / "a.png", astronaut, astronaut)
