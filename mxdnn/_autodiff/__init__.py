"""Gradients of graphs, and the three ways to ask for them."""
