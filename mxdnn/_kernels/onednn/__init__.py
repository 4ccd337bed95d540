"""The kernels of oneDNN, which are the general path, and their known defects."""
