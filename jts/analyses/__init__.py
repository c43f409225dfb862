"""What users call. Each is a short recipe over the engine."""
