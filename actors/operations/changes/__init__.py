"""What tasks and runs changed: reviewing it, undoing it, tracing a line to it, and pushing it."""
