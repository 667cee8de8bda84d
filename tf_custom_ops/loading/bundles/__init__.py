"""Libraries with their sources and a manifest, as saved models and wheels carry them."""
