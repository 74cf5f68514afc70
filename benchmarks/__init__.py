"""Measurements beside other tools. See docs/performance.md."""
