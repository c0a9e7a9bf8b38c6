"""The loops that lowered programs are made of, a kind to a module."""
