"""`tfops.check`: one module for each check, and what they share."""
