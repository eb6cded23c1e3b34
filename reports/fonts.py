"""The report's font, and the machine's own for any letters that it lacks."""

from functools import cache
from pathlib import Path

import matplotlib as mpl
from matplotlib import font_manager

FOLDER = Path(mpl.get_data_path(), "fonts", "ttf")
# Chinese, Japanese, Korean, Indic and Thai, as Linux, macOS and Windows have them.
OTHER_SCRIPTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("PingFang SC", "Hiragino Sans", "Apple SD Gothic Neo", "Arial Unicode MS"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)


@cache
def families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in OTHER_SCRIPTS if name in installed)]


def covers(text: str) -> bool:
    letters = font_manager.get_font(str(FOLDER / "DejaVuSans.ttf")).get_charmap()
    return all(ord(letter) in letters for letter in set(text) if letter.isprintable())
