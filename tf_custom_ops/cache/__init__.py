"""The build cache: a folder that many processes share, and any of them may die in."""
