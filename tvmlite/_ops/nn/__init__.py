"""The layers of neural networks, and all that slides a window."""
