"""Parsers for what people and models type: ids, times, repeats, Markdown and control words."""
