"""Baselines that change with time. Each is constant between known times, so all else is exact."""
