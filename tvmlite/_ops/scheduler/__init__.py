"""The parts of `auto_schedule`: what it learns of a computation, its model of the machine, and its loop shapes."""
