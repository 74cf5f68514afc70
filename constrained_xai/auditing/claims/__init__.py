"""Kinds of claim that several checks make: how each is written into the evidence, and held against a model."""
