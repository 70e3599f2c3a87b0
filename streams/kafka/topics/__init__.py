"""A namespace's topics: creating, checking, reading and writing them."""
