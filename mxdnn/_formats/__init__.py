"""Readers and writers of model files. Each is imported only when a file needs it."""
