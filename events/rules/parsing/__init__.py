"""Parsers for what people and models type: ids, times, Markdown and control words."""
