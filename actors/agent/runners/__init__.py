"""The runners, each a file or a folder with its spec, and what they share. `registry.py` lists them."""
