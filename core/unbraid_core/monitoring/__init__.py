"""Follow a structure's modes from record to record. Needs no torch.

`observation` takes the modes out of a result, `fit_baseline` makes a `baseline` from observations,
`detector` judges one more against it, and `status` says how the structure stands after many.
docs/monitoring.md explains the method.
"""
