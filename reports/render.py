"""The document as HTML and as PDF."""

import json
import threading
from base64 import b64encode
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

import jinja2
import typst

from policysim.reports.document import Document, Replay
from policysim.reports.fonts import FOLDER, covers
from policysim.scenarios.study.folder import write_result
from policysim.sim.errors import InputError

_DRAWING = threading.Lock()  # Matplotlib's style is global
TEMPLATES = Path(__file__).parent / "templates"


def as_html(document: Document) -> bytes:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True)
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    has_replay = any(isinstance(block, Replay) for section in document.sections for block in section.blocks)
    script = (TEMPLATES / "replay.js").read_text(encoding="utf-8") * has_replay
    # The page may run this one script and no other.
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    return (
        environment.get_template("report.html")
        .render(document=document, script=script, script_hash=script_hash)
        .encode()
    )


def as_pdf(document: Document) -> bytes:
    content = {"document": json.dumps(document, default=lambda part: vars(part) | {"data": None}, ensure_ascii=False)}
    # The charts' own font where that will do, so that the pages look the same on every machine.
    fonts = typst.Fonts(not covers(content["document"]), False, [str(FOLDER)])
    return typst.compile((TEMPLATES / "report.typ").read_bytes(), font_paths=fonts, sys_inputs=content, format="pdf")


FORMATS: dict[str, Callable[[Document], bytes]] = {".html": as_html, ".pdf": as_pdf}


def write_reports(composed: Callable[[], Document], paths: Sequence[Path]) -> None:
    """Each path's ending chooses its format."""
    for path in paths:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"{path}: a report's name must end in .html or .pdf.")
    with _DRAWING:
        document = composed()
    for path in paths:
        write_result(path, FORMATS[path.suffix.lower()](document))
