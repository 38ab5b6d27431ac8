"""What users write their own passes with: the passes themselves, and TVM's walks over loop IR."""
