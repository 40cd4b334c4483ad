"""Object stores, through their makers' own clients.

Beam's `FileSystems` has no preconditions, no object versions and no way to read less than 16 MiB.
The clients are still set up from Beam's flags, such as `--s3_endpoint_url`.
"""
