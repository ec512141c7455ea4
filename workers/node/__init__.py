"""The actor that runs on a venue's node, and the messages that it exchanges with the runner."""
