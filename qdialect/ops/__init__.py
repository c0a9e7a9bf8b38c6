"""The ops of the q dialect, a family to a module."""
