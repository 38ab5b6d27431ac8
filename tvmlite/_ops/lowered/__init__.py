"""Operators for programs that another compiler has lowered already: loop nests, and slices at checked places."""
