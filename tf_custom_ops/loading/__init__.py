"""Building a library and then loading it, for users and for the package's own libraries."""
