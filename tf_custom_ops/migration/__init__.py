"""Finds what an old op source needs to build today, as edits to its text. Never compiles."""
