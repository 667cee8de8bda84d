"""The part of `tfops.check` that stays in the user's process and supervises the workers."""
