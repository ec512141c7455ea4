"""Prometheus metrics for all that a runner plays. docs/monitoring.md is their manual."""
