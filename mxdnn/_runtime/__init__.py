"""Running graphs: networks, their programs, and a plan for each size."""
