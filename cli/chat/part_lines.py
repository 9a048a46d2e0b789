"""The pieces of a turn that are not its text, as lines for a terminal."""

from rich.text import Text

from fleetlog.actors.operations.chat import parts
from fleetlog.cli.output import harmless, one_line
from fleetlog.events.money import money
from fleetlog.events.rules.chat.approvals import verdict


def line_of(piece: parts.Piece, width: int = 100) -> Text:
    match piece:
        case parts.ToolCallPart():
            name = one_line(piece.name.removeprefix("mcp__").replace("__", " "), 40)
            return Text.assemble(
                ("● ", "cyan"), (name, "bold"), " ", one_line(piece.subject, max(width - len(name) - 4, 9))
            )
        case parts.ToolResultPart():
            first, _, rest = piece.content.strip().partition("\n")
            more = f" (+{rest.count(chr(10)) + 1} lines)" if rest else ""
            return Text(
                f"  └ {one_line(first, max(width - 5 - len(more), 9))}{more}", style="red" if piece.is_error else "dim"
            )
        case parts.ApprovalRequestPart():
            return Text.assemble((f"? {piece.id} needs your approval. ", "bold yellow"), harmless(piece.text))
        case parts.ApprovalAnswerPart():
            return Text(f"  · {piece.id} is {verdict(piece.approved)}.", style="dim")
        case parts.DonePart():
            return Text(f"  · {piece.run}{'' if piece.cost_usd is None else f', {money(piece.cost_usd)}'}", style="dim")
        case parts.FailurePart(outcome="stopped"):
            return Text("  · stopped", style="dim")
        case parts.FailurePart():
            return Text.assemble(("error: ", "red"), harmless(piece.message))
    return Text(f"  · {harmless(piece.text)}", style="dim")
