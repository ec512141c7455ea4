"""What each command that plays or follows cells does. `fleet.cli` only parses and prints."""
