"""The specs that ship with Daypack. They use only its public names."""
