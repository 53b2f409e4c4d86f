"""How wide a text is in print, by which figures and tables are laid out before anything is drawn or compiled."""

import re
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

FIGURES, ROMAN = "STIXGeneral", "cmr10"
"""The figures' font, which goes with a paper's Times, and LaTeX's default, which is wider. matplotlib has both."""
OTHER_SCRIPTS = (
    "DejaVu Sans",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "WenQuanYi Micro Hei",
    "Noto Sans CJK JP",
)
"""Fonts that, where they are installed, give figures the characters that FIGURES lacks."""
USUAL, SMALLEST = 9, 8
"""The sizes of a figure's texts, in points."""


@cache
def figure_fonts() -> list[str]:
    installed = font_manager.fontManager.get_font_names()
    return [FIGURES, *(name for name in OTHER_SCRIPTS if name in installed)]


def text_width(text: str, points: float, font: str = FIGURES) -> float:
    """Of one line, in inches."""
    return sum(_advance(mark, font) for mark in text) * points / 72


def wrapped(text: str, inches: float, points: float, font: str = FIGURES) -> str:
    """With line breaks: between words, or in a word that is wider than a line.

    What no font of the figures has is given by its code point, as empty boxes would make two names alike.
    """
    lines = []
    for paragraph in (text if font != FIGURES or text.isascii() else "".join(map(_legible, text))).split("\n"):
        lines.append("")
        for word in paragraph.split(" "):
            for at, piece in enumerate(pieces(word, inches, points, font)):
                longer = f"{lines[-1]}{' ' * (at == 0 and lines[-1] != '')}{piece}"
                if lines[-1] and text_width(longer, points, font) > inches:
                    lines.append(piece)
                else:
                    lines[-1] = longer
    return "\n".join(lines)


def pieces(word: str, inches: float, points: float, font: str = FIGURES) -> list[str]:
    """A word that is too wide may break after its punctuation, and failing that anywhere."""
    if text_width(word, points, font) <= inches:
        return [word]
    parts = re.findall(r"U\+[0-9A-F]{4}|[^-_/=]+[-_/=]?|.", word)
    return [piece for part in parts for piece in ([part] if text_width(part, points, font) <= inches else part)]


@cache
def _legible(mark: str) -> str:
    files = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in figure_fonts())
    faces = map(font_manager.get_font, files)
    return mark if mark == "\n" or any(face.get_char_index(ord(mark)) for face in faces) else f"U+{ord(mark):04X}"


@cache
def _advance(mark: str, font: str) -> float:
    """In units of the font's size. What the font lacks is taken to be square."""
    face = _face(font)
    return face.load_char(ord(mark)).linearHoriAdvance / 65536 / 100 if face.get_char_index(ord(mark)) else 1.0


@cache
def _face(font: str) -> FT2Font:
    face = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font}.ttf")))
    face.set_size(100, 72)
    return face
