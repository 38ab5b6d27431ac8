"""The compiled core: IR nodes, arithmetic, traversal, the argument binder and the thread pool."""
