"""What a library needs and registers, found without loading it into this process."""
