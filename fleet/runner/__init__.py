"""The runner's side of a run: actors, leases, money and commits. `service` is its process."""
