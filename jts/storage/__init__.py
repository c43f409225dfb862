"""Fitted models in files. docs/saving.md defines the format, which these modules translate."""
