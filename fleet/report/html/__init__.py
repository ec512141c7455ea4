"""Results as one web page. Each section is a function, with a template of the same name."""
