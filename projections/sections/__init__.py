"""The kinds of section that a spec is made of."""
