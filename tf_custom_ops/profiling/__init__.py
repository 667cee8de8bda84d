"""`tfops.profile`: how an op's Shard calls use their threads."""
