"""The ROI ops whose bins are weighted means: RoIAlign and position-sensitive pooling."""
