"""Questions about all the counterfactuals of one row."""
