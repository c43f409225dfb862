"""Studies built on the engine: power, pairs of many samples, and where two samples differ."""
