"""Asking any kind of server: errors, retries, limits, money, reuse and HTTP."""
