"""Readers for the frameworks, found through the entry-point group ``constrained_xai.adapters``."""
