"""Kolmogorov-Smirnov distances over orthants."""
