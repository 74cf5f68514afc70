"""What is possible: feature types, rules, and the space of cells that queries range over."""
