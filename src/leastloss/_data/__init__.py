"""From a file or a frame to a schema and arrays."""
