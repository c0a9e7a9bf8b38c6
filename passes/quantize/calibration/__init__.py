"""What the calibration inputs show of a float program: ranges, and statistics of inputs."""
