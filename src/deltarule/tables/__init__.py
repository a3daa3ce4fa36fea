"""Tables: reading and writing files, parsing cells, and encoding columns as network inputs."""
