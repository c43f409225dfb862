"""Inputs, the statistic protocol, labellings, the engine and its result."""
