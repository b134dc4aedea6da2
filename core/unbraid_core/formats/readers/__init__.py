"""One reader for each format, each with `read(path, options, in_parts) -> Iterator[Contents]`.

A reader yields once. Only with `in_parts` may it yield a long file as several consecutive parts.
"""
