"""Settings, tasks, errors and logging, which every other layer uses."""
