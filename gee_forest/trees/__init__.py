"""Tree lists, and the values per hectare that they give each plot."""
