"""The default pipeline: cheap stages, then guided growth."""
