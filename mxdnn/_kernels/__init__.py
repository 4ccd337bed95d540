"""How operators run: the kernels of oneDNN and our own, and the choice among them."""
