"""Plans: steps over virtual blocks, their placement in memory, and check mode."""
