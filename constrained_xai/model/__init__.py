"""The one model form: columns cut into cells, trees over sets of cells, and the decision rule."""
