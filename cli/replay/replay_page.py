"""A run as one page. It has no script, loads nothing, and every text in it is escaped."""

from collections.abc import Iterable
from datetime import tzinfo
from html import escape
from pathlib import Path
from string import Template

from fleetlog.actors.operations.replay.timeline import TimelineEntry
from fleetlog.actors.operations.replay.why import Cause
from fleetlog.cli.output import harmless

_OPEN_UP_TO = 600


def page(heading: list[str], scenes: list[TimelineEntry], causes: list[Cause], zone: tzinfo) -> str:
    steps = [(number, scene) for number, scene in enumerate(scenes) if scene.after_s is not None]
    length = max((scene.after_s or 0 for _, scene in steps), default=0) or 1
    places = ((n, s, f"left:{100 * (s.after_s or 0) / length:.2f}%") for n, s in steps)
    marks = (f'<a class="{s.kind}" style="{left}" href="#s{n}" title="{_safe(s.title)}"></a>' for n, s, left in places)
    return Template(Path(__file__).with_suffix(".html").read_text("utf-8")).substitute(
        title=_safe(heading[0]),
        facts="".join(f"<p>{_safe(line)}</p>" for line in heading[1:]),
        causes="\n".join(f"<li><time>{c.time.astimezone(zone):%H:%M:%S}</time>{_safe(c.text)}</li>" for c in causes),
        inputs=_blocks(pair for pair in enumerate(scenes) if pair[1].kind == "input"),
        marks="\n".join(marks),
        steps=_blocks(steps),
        endings=_blocks(pair for pair in enumerate(scenes) if pair[1].kind == "ending"),
    )


def _blocks(scenes: Iterable[tuple[int, TimelineEntry]]) -> str:
    return "\n".join(_block(number, scene) for number, scene in scenes)


def _block(number: int, scene: TimelineEntry) -> str:
    title = ("" if scene.after_s is None else f"<time>+{scene.after_s:.2f} s</time>") + _safe(scene.title)
    if not scene.body:
        return f'<div id="s{number}" class="bare {scene.kind}">{title}</div>'
    lines = _safe(scene.body).split("\n")
    if scene.kind == "diff":
        tags = {"+": "ins", "-": "del"}
        lines = [f"<{tags[line[0]]}>{line}</{tags[line[0]]}>" if line[:1] in tags else line for line in lines]
    state, body = " open" * (len(scene.body) <= _OPEN_UP_TO or scene.kind == "ending"), "\n".join(lines)
    return (
        f'<details id="s{number}" class="{scene.kind}"{state}><summary>{title}</summary><pre>\n{body}</pre></details>'
    )


def _safe(text: str) -> str:
    return escape(harmless(text))
