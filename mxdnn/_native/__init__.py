"""The extension modules: handles, memory, and the path that a cached call takes."""
