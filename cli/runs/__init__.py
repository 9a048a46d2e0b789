"""Commands about runs and what surrounds them: `runs`, `fork`, `improve`, `shell`, `image` and `sidecars`."""
