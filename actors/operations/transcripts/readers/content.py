"""The content of a message, a result or an edit, as text."""

import difflib

import msgspec

_LONGEST_COMPARED = 2000  # lines. Comparing takes their square


def plain_text(content: object) -> str:
    """Return a message's or a result's content as text. An image or the like is only named."""
    if isinstance(content, list):
        return "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in content)
    if isinstance(content, str) or content is None:
        return content or ""
    return msgspec.json.encode(content).decode()


def hunks_between(old: str, new: str) -> str:
    """Return the hunks that turn one piece of a file into another."""
    before, after = (text.removesuffix("\n").split("\n") if text else [] for text in (old, new))
    if not before or len(before) > _LONGEST_COMPARED:
        return f"@@ -0,0 +1,{len(after)} @@\n" + "".join(f"+{line}\n" for line in after)
    return "".join(f"{line}\n" for line in list(difflib.unified_diff(before, after, lineterm=""))[2:])
