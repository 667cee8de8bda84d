"""Where an op runs: devices, their thread pools, and RunHandler priorities."""
