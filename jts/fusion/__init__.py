"""One valid p-value from several statistics."""
