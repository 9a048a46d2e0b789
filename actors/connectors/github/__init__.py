"""The GitHub connector: App tokens, and the steps from a shipped branch to a release. None calls a model."""
