"""From a schedule to one statement: each stage becomes a loop nest, in its place."""
