"""The build cache, a folder that many processes share and that survives a crash of any of them."""
