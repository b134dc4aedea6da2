"""One reader for each format, each with `read(path, options) -> Contents`."""
