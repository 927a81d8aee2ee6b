"""symlite beside its peers, on real debug files: `make bench`."""
