"""The rewrites that make a graph faster, and the order in which they run."""
