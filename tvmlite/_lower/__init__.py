"""From a schedule to loop IR: bounds, vectors and storage."""
