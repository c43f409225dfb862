"""A reference against a stream of batches."""
