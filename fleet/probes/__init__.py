"""`check`, `parity` and `speed`, which each play a slice of a cell on every venue."""
