"""The arithmetic of each runtime. Importing `qdialect.dialect` registers them all."""
