"""A test campaign: roving set-ups merged into one set of modes, geometry, and reference modes.

Nothing here loads torch. The pipeline passes in the function that fits one record.
"""
