"""What a video keeps. Most of it needs no network: at a strength of 0, each frame goes through as it is."""

from fractions import Fraction

import av
import numpy as np
import pytest

from dgpst import Amounts, InputError, style_video, write_picture
from dgpst.cli import engines, main
from dgpst.files.video import Video
from dgpst.imaging.images import resize

from support import cie76

TIMES = [1500, 1540, 1620, 1640, 1760, 1800]
"""In milliseconds: a late start, and a rate that varies."""


def record(path, picture, layout="yuv420p", matrix=None, sound="aac", times=TIMES, clock=False, **tags):
    with av.open(str(path), "w", options={"output_ts_offset": "10"} if clock else {"movflags": "+faststart"}) as file:
        file.metadata.update({"title": "Grüße", "location": "+48.1+011.5/"})
        stream = file.add_stream("libx264", 25, {"crf": "8"}, height=picture.shape[2], width=picture.shape[3])
        stream.codec_context.pix_fmt = layout
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_matrix(matrix)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        audio = sound and file.add_stream(sound, 48000, layout="mono")
        rgb = (picture[0].movedim(0, -1) * 255).round().byte().contiguous().numpy()
        for time in times:
            coded = {"dst_colorspace": tags.get("colorspace"), "dst_color_range": tags.get("color_range")}
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=layout, **coded)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(96000, dtype="f4") / 9)[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 48000, 0
            file.mux([*audio.encode(tone), *audio.encode()])
    return path


def facts(path):
    with av.open(str(path)) as file:
        stream = file.streams.video[0]
        frames, aspect = list(file.decode(stream)), stream.sample_aspect_ratio
    with av.open(str(path)) as file:
        sound = [(round(float(x.pts * x.time_base), 3), bytes(x)) for x in file.demux(audio=0) if x.size]
    first = frames[0]
    tags = [getattr(first, name) for name in ("color_primaries", "color_trc", "colorspace", "color_range")]
    shape = first.width, first.height, first.rotation, aspect, first.format.name
    return [round(frame.time, 3) for frame in frames], shape, tags, sound


def copied(source, out, **options):
    video = Video(source)
    video.write(out, (read(None) for read in video.frames()), **options)
    return out


@pytest.fixture(scope="module")
def picture(astronaut):
    return resize(resize(astronaut, (16, 24)), (64, 96))


QUARTER = [0, 65536, 0, -65536, 0, 0, 0, 0, 1 << 30]
REC_709 = {"colorspace": 1, "color_primaries": 1, "color_trc": 1, "color_range": 1}


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((64, 96), {}),
        ((63, 95), {"layout": "yuv444p"}),
        ((64, 96), {"matrix": QUARTER, "sample_aspect_ratio": Fraction(4, 3), **REC_709}),
        ((64, 96), {"layout": "yuv422p10le", **REC_709, "color_range": 2}),
    ],
    ids=["untagged", "odd", "turned", "deep"],
)
def test_sound_times_shape_and_colours_survive(picture, tmp_path, size, options):
    source = record(tmp_path / "in.mp4", picture := resize(picture, size), **options)
    out = copied(source, tmp_path / "out.mp4")
    assert facts(out) == facts(source) and facts(out)[0] == [time / 1000 for time in TIMES]
    upright = picture.rot90(-1, (2, 3)) if "matrix" in options else picture
    before, after = (Video(path).frame_at(0.1) for path in (source, out))
    assert cie76(before, upright).mean() < 2 and cie76(after, before).mean() < 2
    assert (after - before).mean((2, 3)).abs().max() < 1 / 255


def test_the_place_goes_unless_it_is_asked_for(picture, tmp_path):
    source = record(tmp_path / "in.mp4", picture)
    for keep in (False, True):
        with av.open(str(copied(source, tmp_path / "out.mp4", keep_location=keep))) as file:
            assert file.metadata["title"] == "Grüße" and ("location" in file.metadata) == keep


@pytest.mark.parametrize("name", ["out.webm", "out.mkv", "out.mov"])
def test_sound_is_coded_anew_only_where_it_must_be(picture, tmp_path, name):
    with av.open(str(copied(record(tmp_path / "in.mp4", picture), tmp_path / name))) as file:
        assert file.streams.audio[0].codec_context.name == ("opus" if name == "out.webm" else "aac")
        assert sum(frame.samples for frame in file.decode(audio=0)) == pytest.approx(96000, rel=0.03)


def test_a_camcorders_clock_is_no_late_start_and_pcm_is_not_put_in_an_mp4(picture, tmp_path):
    source = record(tmp_path / "in.mts", picture, times=[0, 40, 80], sound="ac3", clock=True)
    with av.open(str(source)) as before, av.open(str(copied(source, tmp_path / "out.mp4"))) as after:
        starts = [[float(one.start_time * one.time_base) for one in file.streams] for file in (before, after)]
    assert min(starts[0]) > 9 and starts[1] == pytest.approx([time - min(starts[0]) for time in starts[0]], abs=0.01)
    with av.open(str(copied(record(tmp_path / "in.mov", picture, sound="pcm_s16le"), tmp_path / "out.mp4"))) as file:
        assert file.streams.audio[0].codec_context.name == "aac"


def test_hdr_and_damage_are_refused_before_any_model_loads(picture, tmp_path, capsys, monkeypatch):
    monkeypatch.delattr(engines.Models, "instant")
    write_picture(reference := tmp_path / "look.png", picture)
    (tmp_path / "text.mp4").write_text("#EXTM3U\n#EXTINF:1,\nother.ts\n")
    cases = {
        record(tmp_path / "hlg.mp4", picture, "yuv420p10le", color_trc=18): "HDR, in HLG",
        record(tmp_path / "pq.mp4", picture, "yuv420p10le", color_trc=16): "HDR, in PQ",
        tmp_path / "text.mp4": "is not a video",
        record(tmp_path / "out.mp4", picture): "one of the inputs",
    }
    for path, message in cases.items():
        assert main(["transfer", str(path), str(reference), "-o", str(tmp_path / "out.mp4")]) == 1
        assert message in capsys.readouterr().err


def test_a_file_that_is_cut_short_gives_no_shorter_result(picture, tmp_path):
    source = record(tmp_path / "in.mp4", picture, sound=None, times=range(0, 4000, 40))
    source.write_bytes(source.read_bytes()[:-300])
    with pytest.raises(InputError, match=r"cut short|damaged"):
        copied(source, tmp_path / "out.mp4")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.slow
def test_the_command_styles_a_turned_clip_upright_and_cancel_loses_nothing(
    engine, astronaut, hopper, tmp_path, monkeypatch
):
    monkeypatch.setattr(engines.Models, "instant", engine)
    head = resize(astronaut[..., :288, 80:368], (160, 160))
    source, out = record(tmp_path / "in.mp4", head.rot90(1, (2, 3)), matrix=QUARTER), tmp_path / "out.mp4"
    write_picture(look := tmp_path / "look.png", hopper)
    assert main(["transfer", str(source), str(look), "-o", str(out), "--cube", str(tmp_path / "a.cube")]) == 0
    expected = engine.transfer(Video(source).frame_at(0), look)
    assert cie76(Video(out).frame_at(0.2), expected).mean() < 0.15 * cie76(head, expected).mean()
    assert facts(out) == facts(source)
    before, calls = sorted((path, path.read_bytes()) for path in tmp_path.iterdir()), []

    def cancel(done, total):
        calls.append((done, total))
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        style_video(engine, source, look, out, Amounts(0.5), progress=cancel)
    assert len(calls) > len(TIMES) and calls[-1] == (2, len(TIMES))
    assert sorted((path, path.read_bytes()) for path in tmp_path.iterdir()) == before
