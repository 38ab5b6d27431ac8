"""What definitions are written with: the registry, shapes, broadcasting and loops."""
