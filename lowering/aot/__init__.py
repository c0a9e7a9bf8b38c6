"""Object files and C headers, for programs that run with no Python and no heap."""
