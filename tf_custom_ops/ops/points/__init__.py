"""Point clouds: searching for neighbours, and subsampling."""
