"""Audit reports, and their verification."""
