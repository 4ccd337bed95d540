"""From operators to plans: the Op interface, the builder, and the passes over its steps."""
