"""Reads the user's C++ without a compiler. Nothing here proposes an edit."""
