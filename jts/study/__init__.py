"""Studies built on the engine: power, and all pairs of many samples."""
