"""The public names, in groups. All but the basics load when one of their names is first used."""
