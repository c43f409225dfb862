"""Tiles, products, ranks and scaling. No other folder knows the kind of device."""
