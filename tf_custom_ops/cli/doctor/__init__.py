"""`tfops doctor`: what is wrong with this machine's set-up, or with a library."""
