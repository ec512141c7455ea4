"""Samples of a cell, each stored as a small cell for one venue to play."""
