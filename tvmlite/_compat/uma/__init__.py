"""TVM's UMA back ends, and the helpers that test them, on top of the firmware export."""
