"""What the commands share: options, messages, files of arrays and extensions."""
