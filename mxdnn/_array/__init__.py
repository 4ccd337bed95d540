"""LayoutArray, and the functions that make one."""
