"""The statistics. Each says what to compute for a labelling, and leaves the rest to the engine."""
