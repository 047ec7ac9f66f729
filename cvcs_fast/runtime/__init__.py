"""Files, cores, devices, signals and the terminal. It imports nothing else of ours."""
