"""Graphs: symbols, gradients, the passes that rewrite them, and running them as one plan."""
