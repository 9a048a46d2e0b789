"""The pieces of a turn that are not its text, as lines for a terminal."""

from rich.text import Text

from fleetlog.actors.operations.screens import pieces
from fleetlog.cli.output import harmless, one_line
from fleetlog.events.money import money
from fleetlog.events.rules.approvals import verdict


def line_of(piece: pieces.Piece, width: int = 100) -> Text:
    match piece:
        case pieces.ToolCall():
            name = one_line(piece.name.removeprefix("mcp__").replace("__", " "), 40)
            return Text.assemble(
                ("● ", "cyan"), (name, "bold"), " ", one_line(piece.subject, max(width - len(name) - 4, 9))
            )
        case pieces.ToolResult():
            first, _, rest = piece.content.strip().partition("\n")
            more = f" (+{rest.count(chr(10)) + 1} lines)" if rest else ""
            return Text(
                f"  └ {one_line(first, max(width - 5 - len(more), 9))}{more}", style="red" if piece.is_error else "dim"
            )
        case pieces.Asked():
            return Text.assemble((f"? {piece.id} needs your approval. ", "bold yellow"), harmless(piece.text))
        case pieces.Answered():
            return Text(f"  · {piece.id} is {verdict(piece.approved)}.", style="dim")
        case pieces.Done():
            return Text(f"  · {piece.run}{'' if piece.cost_usd is None else f', {money(piece.cost_usd)}'}", style="dim")
        case pieces.Failed(outcome="stopped"):
            return Text("  · stopped", style="dim")
        case pieces.Failed():
            return Text.assemble(("error: ", "red"), harmless(piece.message))
    return Text(f"  · {harmless(piece.text)}", style="dim")
