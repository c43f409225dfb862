"""Quick learners that the default classifier blends with its networks."""
