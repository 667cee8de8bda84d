"""Where an op runs: Shard profiles, devices and their pools, and RunHandler priorities."""
