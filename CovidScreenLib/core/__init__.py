"""What every layer shares. Nothing here knows of scans, networks or files."""
