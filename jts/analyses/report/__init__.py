"""`compare`: a test, a size and an explanation in one report."""
