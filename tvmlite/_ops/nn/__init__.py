"""The layers of neural networks, and operators on images."""
