"""Check explanations of seeded random models against the frameworks themselves: ``python -m campaign``."""
