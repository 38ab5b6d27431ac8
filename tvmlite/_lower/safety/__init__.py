"""What must hold before loops may run as they are written: bounds, independence and order."""
