"""The known faults of released kernels, and what they mean for a gap."""
