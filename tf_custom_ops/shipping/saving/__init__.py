"""`tfops.save` and `tfops.restore`."""
