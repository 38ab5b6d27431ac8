"""What code is made for: targets, processors and their instruction sets."""
