"""The model as T x T matrices, from the kernels' autocovariances alone."""

import torch


def covariances(model, samples):
    """Of the flattened channels, and between the flattened sources and them."""
    times = torch.arange(samples, dtype=torch.float64)
    lengths = model.kernel_parameters[0, :, 0].exp()
    kernels = [
        kernel.autocovariance(times[:, None] - times, length)
        for kernel, length in zip(model.kernels[0], lengths, strict=True)
    ]
    decoder = torch.kron(model.mixing[0].contiguous(), torch.eye(samples).double())
    cross = torch.block_diag(*kernels) @ decoder.T
    return decoder @ cross + model.noise.log_variances[0].exp().repeat_interleave(
        samples
    ).diag(), cross


def dense_posterior(model, signals):
    channels, cross = covariances(model, signals.shape[1])
    seen = ~signals.isnan().flatten()
    gain = torch.linalg.solve(channels[seen][:, seen], cross[:, seen].T).T
    means, variances = gain @ signals.flatten()[seen].double(), 1 - (gain * cross[:, seen]).sum(1)
    return means.view(model.count, -1), variances.view(model.count, -1)
