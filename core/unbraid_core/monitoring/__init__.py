"""Follow a structure's modes from record to record. Needs no torch.

`reading` takes the modes out of a result, `learning` makes a `baseline` from readings, and
`comparing` judges one more reading against it. docs/monitoring.md explains the method.
"""
