"""FlowNet's correlation of two feature maps."""
