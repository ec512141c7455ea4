"""Asking a model: dialects, faults, retries, limits, money and reuse."""
