"""Methods that learn by telling the record from a shuffled or generated one."""
