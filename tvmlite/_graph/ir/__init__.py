"""The nodes of graphs, their types, and the means to walk and build them."""
