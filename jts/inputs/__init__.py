"""Reads arrays and frames, and pools them in the forms that statistics ask for."""
