"""Proofs about all possible rows."""
