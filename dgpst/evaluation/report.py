"""Collects figures, and writes them as a table, JSON and a contact sheet."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from ..files.atomic import replacing
from .figures import Figures

REPORT_VERSION = 1
FILES = ("report.md", "report.json", "sheet.png")
SHEET_PAIRS, CELL, CAPTION = 12, 192, 20


@dataclass
class Report:
    notes: dict[str, str]
    """By figure: the network behind it, or why it is missing."""
    substitutes: dict[str, str]
    """By figure: the network that stands in for the usual one."""
    rows: dict[str, dict[str, Figures]] = field(default_factory=dict)
    """By method, then by picture."""
    failed: dict[str, str] = field(default_factory=dict)
    """By picture: why its pair was left out."""
    _cells: list[dict[str, Image.Image]] = field(default_factory=list)

    def add(self, name: str, figures: dict[str, Figures], pictures: dict[str, Tensor]) -> None:
        for method, values in figures.items():
            self.rows.setdefault(method, {})[name] = values
        if len(self._cells) < SHEET_PAIRS:
            self._cells.append({title: _thumbnail(picture) for title, picture in pictures.items()})

    def means(self) -> dict[str, Figures]:
        """Each over the pictures that have the figure."""

        def mean(pictures: dict[str, Figures], figure: str) -> float | None:
            values = [value for figures in pictures.values() if (value := figures.get(figure)) is not None]
            return fmean(values) if values else None

        return {
            method: {figure: mean(pictures, figure) for figure in next(iter(pictures.values()))}
            for method, pictures in self.rows.items()
        }

    def table(self) -> str:
        means = self.means()
        names = list(dict.fromkeys(name for figures in means.values() for name in figures))
        titles = [
            f"{name} (substitute: {_text(self.substitutes[name])})" if name in self.substitutes else name
            for name in names
        ]
        lines = [[f"{len(next(iter(self.rows.values())))} pairs", *titles], ["---"] * (1 + len(names))]
        for method, figures in means.items():
            cells = {name: "missing" if value is None else f"{value:.4g}" for name, value in figures.items()}
            lines.append([_text(method), *(cells.get(name, "") for name in names)])
        notes = [f"- {name}: {_text(note)}" for name, note in self.notes.items()]
        notes += [f"- left out: {_text(reason)}" for reason in self.failed.values()]
        return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", *notes, ""])

    def write(self, folder: Path) -> None:
        table, data, sheet = (folder / name for name in FILES)
        content = {"format": REPORT_VERSION, "notes": self.notes, "substitutes": self.substitutes}
        content |= {"means": self.means(), "pictures": self.rows, "failed": self.failed}
        for path, text in ((table, self.table()), (data, json.dumps(content, indent=1) + "\n")):
            with replacing(path) as partial:
                partial.write_text(text, encoding="utf-8")
        with replacing(sheet) as partial:
            self._sheet().save(partial, "PNG")

    def _sheet(self) -> Image.Image:
        sheet = Image.new("RGB", (CELL * len(self._cells[0]), CAPTION + CELL * len(self._cells)), "white")
        for column, title in enumerate(self._cells[0]):
            ImageDraw.Draw(sheet).text((column * CELL + 4, 2), title, "black", font_size=14)
            for row, cells in enumerate(self._cells):
                sheet.paste(cells[title], (column * CELL, CAPTION + row * CELL))
        return sheet


def _text(words: str) -> str:
    """A user's words as plain text in Markdown, on one line. An underscore within a word is plain already."""
    words = " ".join(words.encode(errors="replace").decode().split())
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", words)


def _thumbnail(picture: Tensor) -> Image.Image:
    pixels = np.asarray((picture[0, :3].movedim(0, -1).clamp(0, 1) * 255).round().to("cpu", torch.uint8))
    return ImageOps.pad(Image.fromarray(pixels), (CELL, CELL), color="white")
