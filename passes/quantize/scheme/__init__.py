"""What the user asks for: the options, and what they mean for each op of a program."""
