"""A model as one shared library, for C programs."""
