"""What lives in Redis: jobs, leases, results and baselines."""
