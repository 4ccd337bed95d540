"""The public names, in two groups that load when one of their names is first used."""
