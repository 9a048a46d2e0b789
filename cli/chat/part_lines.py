"""The message parts of a turn, other than its text, as lines for a terminal."""

from rich.text import Text

from fleetlog.actors.operations.chat import parts
from fleetlog.actors.operations.chat.edit_diffs import edit_diff
from fleetlog.cli.changes.diffs import DIFF_COLOURS
from fleetlog.cli.output import escape_controls, one_line
from fleetlog.events.money import format_cost
from fleetlog.events.rules.chat.approvals import verdict

_DIFF_LINES = 40


def format_part(part: parts.AnyPart, width: int = 100) -> Text:
    """Format a part as one styled line, and an edit with its diff. Tool calls and results are cut to `width`."""
    match part:
        case parts.ToolCallPart():
            name = one_line(part.name.removeprefix("mcp__").replace("__", " "), 40)
            diff = edit_diff(part.name, part.arguments) or ""
            named = diff[4:].partition("\n")[0] if diff.startswith("--- ") else part.subject
            subject = one_line(named, max(width - len(name) - 4, 9))
            line = Text.assemble(("● ", "cyan"), (name, "bold"), " ", subject)
            return Text("\n").join([line, *_diff_lines(diff, width)])
        case parts.ToolResultPart():
            first, _, rest = part.content.strip().partition("\n")
            more = f" (+{rest.count(chr(10)) + 1} lines)" if rest else ""
            result = one_line(first, max(width - 5 - len(more), 9))
            return Text(f"  └ {result}{more}", style="red" if part.is_error else "dim")
        case parts.SeenMessagePart():
            return Text.assemble(("  ✓ seen: ", "cyan"), one_line(part.text or ", ".join(part.attachments), 400))
        case parts.ApprovalRequestPart():
            return Text.assemble((f"? {part.id} needs your approval. ", "bold yellow"), escape_controls(part.text))
        case parts.ApprovalAnswerPart():
            return Text(f"  · {part.id} is {verdict(part.approved)}.", style="dim")
        case parts.TurnDonePart():
            cost = (
                "" if part.cost_usd is None else f", {format_cost(part.cost_usd, part.billed_usd, part.estimated_usd)}"
            )
            return Text(f"  · {part.run}{cost}", style="dim")
        case parts.TurnFailurePart(outcome="stopped"):
            return Text("  · stopped", style="dim")
        case parts.TurnFailurePart():
            return Text.assemble(("error: ", "red"), escape_controls(part.message))
    return Text(f"  · {escape_controls(part.text)}", style="dim")


def _diff_lines(diff: str, width: int) -> list[Text]:
    lines = diff.split("\n") if diff else []
    if [line[4:] for line in lines if line.startswith("+++ ")] == [line[4:] for line in lines[:1]]:
        del lines[:2]  # the call's own line names the file
    shown = [
        Text(f"    {escape_controls(line[:width]).expandtabs(4)}", style=DIFF_COLOURS.get(line[:1], "dim"))
        for line in lines[:_DIFF_LINES]
    ]
    for line in shown:
        line.truncate(width, overflow="ellipsis")
    more = len(lines) - _DIFF_LINES
    return [*shown, Text(f"    … {more:,} more lines", style="dim")] if more > 0 else shown
