"""TVM's module names and old spellings, for scripts that cannot change."""
