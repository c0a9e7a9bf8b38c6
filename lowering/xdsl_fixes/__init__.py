"""Where lowering has to correct xDSL 0.75. Its classes take the place of xDSL's, by name."""
