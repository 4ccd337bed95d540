"""The intermediate representation: sizes, operators, and graphs of them."""
