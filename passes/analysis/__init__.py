"""What passes and tools find out about a program, without changing it."""
