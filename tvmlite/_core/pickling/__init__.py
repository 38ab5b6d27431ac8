"""Pickles of IR: flat at any depth, with a version and a checksum."""
