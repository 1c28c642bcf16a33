"""Reads a video a frame at a time, and writes it again with other pixels and all else as it was. Through PyAV."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from av.video.reformatter import Interpolation  # pyright: ignore[reportMissingModuleSource]
from torch import Tensor

from ..errors import InputError, note
from ..imaging.images import Size, no_larger
from .atomic import check_writable, replacing
from .folders import VIDEO_SUFFIXES

_H264 = "libx264", {"crf": "16", "preset": "fast"}
_CONTAINERS = {
    ".mp4": ("mp4", *_H264),
    ".m4v": ("mp4", *_H264),
    ".mov": ("mov", *_H264),
    ".mkv": ("matroska", *_H264),
    ".webm": ("webm", "libvpx-vp9", {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"}),
}
_CLOCKED = ("mpegts", "mpeg")
_HDR = {16: "PQ (HDR10 or Dolby Vision)", 18: "HLG"}
_TAGS = ("color_primaries", "color_trc", "colorspace", "color_range")
_RGB, _REC_709, _UNSAID, _REC_601 = 0, 1, 2, 6
_SWSCALE = {_REC_601: 5, 10: 9}
"""The numbers that the converter has for these tags."""
_LEAST_HD, _MOST_VIDEO_PIXELS = 720, 8192 * 4352
_EXACT = (
    Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP
)


class Video:
    """Frames are upright, in the video's own RGB."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no video {path}.")
        self.path = path
        self._times: dict[int, tuple[int | None, int]] = {}
        with self._opened() as (container, stream):
            first: Any = next(self._decoded(), None)
            if first is None:
                raise InputError(f"{path} holds no frames.")
            self._rate, self._aspect = stream.average_rate or stream.guessed_rate, stream.sample_aspect_ratio
            self._time_base = stream.time_base
            # A camcorder's or a broadcast's clock starts anywhere.
            self._start = (container.start_time or 0) / av.time_base if container.format.name in _CLOCKED else 0.0
        if first.color_trc in _HDR:
            raise InputError(f"{path} is HDR, in {_HDR[first.color_trc]}; export it as SDR (Rec. 709) first.")
        if first.width * first.height > _MOST_VIDEO_PIXELS:
            raise InputError(f"{path} is {first.width}x{first.height}, and the most is 8K.")
        if any(component.is_alpha for component in first.format.components):
            raise InputError(f"{path} has transparency, which the result cannot hold; flatten it, or export pictures.")
        if first.interlaced_frame:
            note(f"{path} is interlaced, and the result is not; deinterlace it first to avoid combs.")
        self._first, self._size = first, (first.height, first.width)
        self._is_deep = first.format.components[0].bits > 8
        # Players take an untagged video by its size.
        usual = _REC_709 if min(self._size) >= _LEAST_HD else _REC_601
        self._colours = usual if first.colorspace in (_RGB, _UNSAID) else first.colorspace
        turn = first.side_data.get("DISPLAYMATRIX")
        self._matrix = struct.unpack("9i", bytes(turn)) if turn else None

    def frames(self) -> Iterator[Callable[[int | None], Tensor]]:
        """Each gives its pixels when asked: whole, or with at most this short side."""
        return (partial(self._pixels, frame) for frame in self._decoded())

    def frame_at(self, seconds: float) -> Tensor:
        """From its first frame on."""
        for frame in self._decoded():
            if (frame.time or 0) - (self._first.time or 0) >= seconds - 1e-6:
                return self._pixels(frame, None)
        raise InputError(f"{self.path} has no frame at {seconds:g} seconds; it ends before that.")

    def check_output(self, out: Path) -> None:
        if out.suffix.lower() not in _CONTAINERS or out.is_dir():
            raise InputError(f"{out} is not a name for a video; end it in {', '.join(_CONTAINERS)}.")
        if out.exists() and out.samefile(self.path):
            raise InputError(f"{out} is one of the inputs and would be overwritten; choose another output.")
        check_writable(out.parent)

    def write(self, out: Path, frames: Iterable[Tensor], keep_location: bool = False) -> None:
        """With one of `frames` for each of its own. The file appears whole or not at all."""
        kind, codec, options = _CONTAINERS[out.suffix.lower()]
        streamable = {"movflags": "+faststart"} if kind in ("mp4", "mov") else {}
        with (
            replacing(out, av.FFmpegError) as partial_file,
            self._opened() as (source, own),
            av.open(str(partial_file), "w", kind, options=streamable) as made,
        ):
            made.metadata.update(_kept(source.metadata, keep_location))
            stream = self._stream(made, codec, options)
            stream.metadata.update(_kept(own.metadata, keep_location))
            others = _Others(source, made, self.path, self._start)
            durations, last = {}, None
            for number, pixels in enumerate(frames):
                frame, (pts, duration) = self._frame(pixels, stream.codec_context.pix_fmt), self._times[number]
                pts = None if pts is None else pts - round(self._start / self._time_base)
                if last is not None and (pts is None or pts <= last):
                    pts = last + durations[last]
                frame.pts, frame.time_base = (last := pts or 0), self._time_base
                durations[last] = duration or max(1, round(1 / (self._rate or 25) / self._time_base))
                others.up_to(float(last * self._time_base))
                _mux(made, stream.encode(frame), durations)
            _mux(made, stream.encode(), durations)
            others.up_to(None)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        try:
            # A playlist under a video's name must not make it read other files.
            allowed = {"format_whitelist": "mov,matroska,avi,mpegts,mxf,mpeg"}
            with av.open(str(self.path.absolute()), options=allowed) as container:
                if (stream := _picture_stream(container)) is None:
                    raise InputError(f"{self.path} holds no picture.")
                yield container, stream
        except av.FFmpegError as error:
            kinds = ", ".join(sorted(VIDEO_SUFFIXES))
            raise InputError(f"{self.path} is damaged, or is not a video ({kinds}): {error.strerror}.") from error

    def _decoded(self) -> Iterator[Any]:
        with self._opened() as (container, stream):
            stream.codec_context.thread_type, whole, numbers = "AUTO", 0, count()
            for packet in container.demux(stream):
                whole += bool(packet.size and not packet.is_corrupt)
                for frame in packet.decode():
                    self._times[next(numbers)] = frame.pts, frame.duration
                    yield frame
            if whole < len(stream.index_entries) and "mov" in container.format.name:
                raise InputError(f"{self.path} is cut short: {whole} of its {stream.frames} frames are there.")

    def _pixels(self, frame: Any, short: int | None) -> Tensor:
        size = self._size if short is None else no_larger(self._size, short)
        layout, white = ("rgb48le", 65535) if self._is_deep or short else ("rgb24", 255)
        frame.colorspace = frame.colorspace if frame.format.is_rgb else self._colours
        array = frame.reformat(
            size[1], size[0], layout, interpolation=Interpolation.AREA if short else _EXACT
        ).to_ndarray()
        pixels = torch.from_numpy(array.astype(np.float32)).div_(white)[None].movedim(-1, 1)
        turned, flips = self._turn()
        pixels = pixels.mT if turned else pixels
        return pixels.flip(flips) if flips else pixels

    def _frame(self, pixels: Tensor, layout: str) -> Any:
        turned, flips = self._turn()
        pixels = pixels.flip(flips) if flips else pixels
        values = (pixels.mT if turned else pixels)[0].movedim(0, -1).cpu()
        white, kind, name = (65535, np.uint16, "rgb48le") if self._is_deep else (255, np.uint8, "rgb24")
        array: Any = (values * white).round_().numpy().astype(kind, order="C")
        frame = av.VideoFrame.from_ndarray(array, name)
        limits = 1 if self._first.format.is_rgb else self._first.color_range or 1
        frame.colorspace = _RGB
        return frame.reformat(
            format=layout,
            dst_colorspace=_SWSCALE.get(self._colours, self._colours),
            dst_color_range=limits,
            interpolation=_EXACT,
        )

    def _turn(self) -> tuple[bool, list[int]]:
        """Whether its rows are shown as columns, and which axes are then flipped."""
        a, b, _, c, d, *_ = self._matrix or (1, 0, 0, 0, 1)
        turned = abs(b) > abs(a)
        return turned, [axis for axis, sign in zip((2, 3), (b, c) if turned else (d, a), strict=True) if sign < 0]

    def _stream(self, made: Any, codec: str, options: dict[str, str]) -> Any:
        stream = made.add_stream(codec, self._rate or 25, options)
        coder = stream.codec_context
        coder.height, coder.width = self._size
        coder.pix_fmt = f"yuv{_sampling(self._first.format, self._size)}p{'10le' * self._is_deep}"
        stream.time_base = coder.time_base = self._time_base
        for tag in _TAGS:
            setattr(coder, tag, getattr(self._first, tag))
        if self._first.format.is_rgb:
            coder.colorspace, coder.color_range = self._colours, 1
        coder.sample_aspect_ratio = self._aspect or Fraction(0, 1)
        stream.set_display_matrix(self._matrix)
        return stream


class _Others:
    """Sound and subtitles, copied as they are where the container holds that."""

    def __init__(self, source: Any, made: Any, path: Path, start: float) -> None:
        self._start = start
        self._made, self._streams, self._recoded, self._reached = made, {}, set(), -math.inf
        for stream in (*source.streams.audio, *source.streams.subtitles):
            codec = stream.codec_context and stream.codec_context.codec.canonical_name
            # An MP4 can hold PCM, but few players know that.
            if codec in made.supported_codecs and not (made.format.name == "mp4" and codec.startswith("pcm")):
                self._streams[stream.index] = made.add_stream_from_template(stream)
            elif stream.type == "audio" and codec:
                name = "libopus" if made.format.name == "webm" else "aac"
                channels = stream.codec_context.channels
                self._streams[stream.index] = made.add_stream(
                    name, 48000, layout=f"{channels}c", bit_rate=96000 * channels
                )
                self._recoded.add(stream.index)
            else:
                note(f"The result lacks one {stream.type} track of {path}, which its format cannot hold.")
                continue
            self._streams[stream.index].metadata.update(_kept(stream.metadata, False))
        self._packets = source.demux([source.streams[index] for index in self._streams]) if self._streams else ()

    def up_to(self, seconds: float | None) -> None:
        """Or the rest."""
        if seconds is not None and self._reached > seconds:
            return
        for packet in self._packets:
            early = round(self._start / packet.time_base)
            packet.pts, packet.dts = (None if time is None else time - early for time in (packet.pts, packet.dts))
            stream, self._reached = (
                self._streams[index := packet.stream.index],
                float((packet.pts or 0) * packet.time_base),
            )
            if index in self._recoded:
                for frame in (*packet.decode(), *([] if packet.size else [None])):
                    self._made.mux(stream.encode(frame))
            elif packet.size:
                packet.stream = stream
                self._made.mux(packet)
            if seconds is not None and self._reached > seconds:
                return


def _picture_stream(container: Any) -> Any:
    """Not a cover picture."""
    streams = container.streams.video
    return next((one for one in streams if not one.disposition & av.stream.Disposition.attached_pic), None)  # pyright: ignore[reportAttributeAccessIssue]


def _sampling(layout: Any, size: Size) -> int:
    """Its own, as far as its size allows: halved chroma needs an even side."""
    across, down = (not layout.is_rgb and halved(16) < 16 for halved in (layout.chroma_width, layout.chroma_height))
    return 444 if size[1] % 2 or not across else 420 if down and not size[0] % 2 else 422


def _mux(made: Any, packets: Iterable[Any], durations: dict[int, int]) -> None:
    for packet in packets:
        packet.duration = durations.get(packet.pts) or 0
        made.mux(packet)


def _kept(metadata: dict[str, str], keep_location: bool) -> dict[str, str]:
    """Without what describes the old encoding."""
    stale = ("encoder", "brand", "minor_version", "duration", "bps", "number_of", "_statistics", "vendor")
    dropped = (*stale, *(() if keep_location else ("location", "xyz", "gps")))
    return {name: text for name, text in metadata.items() if not any(word in name.lower() for word in dropped)}
