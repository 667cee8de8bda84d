"""Running Python and ops in child processes, where a crash or a hang harms nothing."""
