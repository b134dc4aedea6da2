"""One reader per binary format, each with `read(path, options) -> Contents`."""
