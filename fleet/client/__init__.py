"""A command's side of a run: it locks the cells, hands them to the runner and follows them."""
