"""The command-line tools: thin drivers over `qdialect.api`."""
