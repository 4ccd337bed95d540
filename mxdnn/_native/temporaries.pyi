"""Only other Cython modules use it."""
