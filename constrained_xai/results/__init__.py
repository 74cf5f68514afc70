"""What queries return: answers in cells, turned into the user's names and units when they are read."""
