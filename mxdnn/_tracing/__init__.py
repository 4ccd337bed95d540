"""Frees the graph of a Python function from the sizes that it was traced at."""
