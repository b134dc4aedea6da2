"""Modal identification: which peaks of a record are a structure's resonances.

`identify` runs the three steps: `propose`, `fit` and `judge`. `shapes` needs no torch.
"""
