"""TVM's AutoTVM. A template's knobs make a `space`, a `task` turns its points into trials, and `tuners` pick them."""
