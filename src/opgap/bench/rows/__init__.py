"""The workloads of the set `operators`. A module here declares `WORKLOADS`; nothing else needs to list it."""
