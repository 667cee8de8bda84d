"""A SavedModel that has only stock ops, and so needs no conversion."""
