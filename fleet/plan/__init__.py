"""From a cell's file to what will be stored for it. Nothing is written, and nothing runs."""
