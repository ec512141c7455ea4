"""Lets a bench with a plain `def play`, or with an HTTP client of its own, reach the model."""
