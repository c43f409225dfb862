"""The default test: a list of parts, and the label-free views of a table that they share."""
